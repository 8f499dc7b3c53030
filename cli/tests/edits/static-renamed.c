// A static's name is in no key, and functions may trade places.
// keeps: first second main
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
#if V
#define helper renamed
#endif
OPAQUE static int helper(int x) { return x * x + 1; }
#define FIRST OPAQUE int first(int x) { return helper(x) + 1; }
#define SECOND OPAQUE int second(int x) { return helper(x) * 2; }
#if V
SECOND FIRST
#else
FIRST SECOND
#endif
int main(int argc, char **argv) { printf("%d %d\n", first(argc), second(argc)); }
