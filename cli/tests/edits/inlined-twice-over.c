// An edit follows inlining upwards, and stops at the first function that is not inlined.
// rebuilds: low mid high
// keeps: apart
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
static int low(int x) { return x ^ (V ? 6 : 5); }
static int mid(int x) { return low(x) - low(-x); }
OPAQUE int high(int x) { return mid(x) * mid(x + 9); }
OPAQUE int apart(int x) { return x / 3; }
int main(int argc, char **argv) { printf("%d %d\n", high(argc), apart(argc + 20)); }
