// An argument stops being small, and the test that had folded away must come back.
// rebuilds: main scale
// keeps: clamp
#include <stdio.h>
int clamp(int n) { return n < 0 || n > 1000 ? puts("out of range") : n; }
__attribute__((noinline)) static int scale(int n) { return clamp(n) * 3; }
int main(void) { printf("%d\n", scale(V ? 2000 : 10) + scale(20)); }
