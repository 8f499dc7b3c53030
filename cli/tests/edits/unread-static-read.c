// Stores come back once something reads the static.
// rebuilds: note report
// keeps: other
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
static int latest;
OPAQUE void note(int value) { latest = value * value; }
OPAQUE int report(void) { return printf("%d\n", V ? latest : 0); }
OPAQUE int other(int value) { return value + 1; }
int main(int argc, char **argv) { note(other(argc)), report(); }
