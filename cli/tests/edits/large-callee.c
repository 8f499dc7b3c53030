// A large callee is imported only by the callers whose constants leave little of it.
// rebuilds: large folds
// keeps: unknown other_constant
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
volatile unsigned port[8];
#define STEP(n) port[(n) & 7] = port[x & 7] * (n) + x;
#define STEPS(n) STEP(n) STEP(n + 1) STEP(n + 2) STEP(n + 3) STEP(n + 4) STEP(n + 5) STEP(n + 6) STEP(n + 7)
unsigned large(unsigned count, unsigned x) {
  if (!count) return V ? 3 : 2;
  STEPS(2) STEPS(10) STEPS(18) STEPS(26) STEPS(34)
  return port[count & 7];
}
OPAQUE unsigned folds(unsigned x) { return large(0, x) + x; }
OPAQUE unsigned unknown(unsigned x) { return large(x, x) + 1; }
OPAQUE unsigned other_constant(unsigned x) { return large(5, x) + 1; }
int main(int argc, char **argv) { printf("%u %u %u\n", folds(argc), unknown(argc), other_constant(argc)); }
