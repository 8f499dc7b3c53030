// The unit is one function, not one call cycle.
// rebuilds: odd
// keeps: even main
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
int odd(unsigned);
OPAQUE int even(unsigned n) { printf("e"); return n ? odd(n - 1) + 1 : 0; }
OPAQUE int odd(unsigned n) { printf("o"); return n ? even(n - 1) * (V ? 3 : 2) : 1; }
int main(int argc, char **argv) { printf(" %d\n", even(argc + 6)); }
