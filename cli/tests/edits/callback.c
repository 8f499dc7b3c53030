// A call that turns direct only after inlining still follows its callee.
// rebuilds: step walk
// keeps: each
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
static int step(int x) { return x * (V ? 5 : 3); }
static int each(int (*visit)(int), int x) { return visit(x) + visit(x + 1); }
static int other(int x) { return x - 1; }
OPAQUE int walk(int x) { return each(step, x) ^ each(other, x); }
int main(int argc, char **argv) { printf("%d\n", walk(argc)); }
