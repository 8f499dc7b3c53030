// A static computes its result again once a caller looks at it.
// rebuilds: note main
// keeps: other
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
OPAQUE static int note(int value) { return puts("noted") * 0 + value * 9; }
OPAQUE int other(int value) { return value + 1; }
int main(int argc, char **argv) { V ? printf("%d\n", note(other(argc))) : (note(other(argc)), 0); }
