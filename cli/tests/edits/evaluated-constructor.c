// A constructor's callee is part of a variable's value, although the constructor is as it was.
// rebuilds: square report
// keeps: other
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
static int depth;
OPAQUE int square(int n) { return n * n + V; }
__attribute__((constructor)) static void start(void) { depth = square(8); }
OPAQUE int report(void) { return printf("%d\n", depth); }
OPAQUE int other(int value) { return value + 1; }
int main(int argc, char **argv) { return other(argc) + report() == 0; }
