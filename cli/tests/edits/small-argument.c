// An argument stays small, so the range that lets `clamp` fold inside `scale` stays the same.
// rebuilds: main
// keeps: scale clamp
#include <stdio.h>
int clamp(int n) { return n < 0 || n > 1000 ? puts("out of range") : n; }
__attribute__((noinline)) static int scale(int n) { return clamp(n) * 3; }
int main(void) { printf("%d\n", scale(V ? 200 : 10) + scale(20)); }
