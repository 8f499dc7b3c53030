// The callee starts to write memory, so its caller may no longer merge two calls.
// rebuilds: peek twice
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
int counter = 1;
OPAQUE int peek(void) { return V ? counter++ : counter; }
OPAQUE int twice(void) { int first = peek(); return first * 10 + peek(); }
int main(void) { printf("%d\n", twice()); }
