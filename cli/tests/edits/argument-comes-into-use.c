// Callers pass an argument again once the callee looks at it, and so do theirs.
// rebuilds: show forward main
// keeps: other
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
OPAQUE int show(int first, int second) { return printf("%d\n", V ? first + second : first); }
OPAQUE int forward(int first, int second) { return show(first + 1, second) + 1; }
OPAQUE int other(int value) { return value + 1; }
int main(int argc, char **argv) { forward(other(argc), argc * 7); }
