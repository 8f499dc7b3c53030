// always_inline holds through a call cycle, through a callback, and for a body that nobody emits.
// levels: 1 2 3 s z
#include <stdio.h>
#define FORCED extern inline __attribute__((always_inline, gnu_inline))
int count(int);
FORCED int hop(int n) { return count(n - 1) + 1; }
FORCED int skip(int n) { return hop(n) * 2; }
int count(int n) { return n ? skip(n) : 0; }
FORCED int bump(int n) { return n + 7; }
FORCED int apply(int (*f)(int), int n) { return f(n); }
int main(int argc, char **argv) { printf("%d %d\n", count(argc + 3), apply(bump, argc)); }
