// `search` has one call, but in a template that is pasted twice, so it is not the last. `tally` does have only one.
// gone: scan once tally
// kept: search
#include <stdio.h>
#define TEMPLATE static inline __attribute__((always_inline))
#define FOUR(step) step; step; step; step
#define LONG(n) FOUR(FOUR(n = printf("%d\n", n) + n))
static int search(int n) { LONG(n); return n; }
static int tally(int n) { LONG(n); return -n; }
TEMPLATE int scan(int n, int width) { return search(n * width); }
TEMPLATE int once(int n) { return tally(n); }
__attribute__((noinline)) int narrow(int n) { return scan(n, 3); }
__attribute__((noinline)) int wide(int n) { return scan(n, 5); }
int main(int argc, char **argv) { return once(narrow(argc) + wide(argc)) == 0; }
