// One function's assembly sets a symbol for another's.
// unsplit: inline-asm
// levels: 2
#include <stdio.h>
__attribute__((noinline)) void setter(void) { __asm__ volatile(".set magic, 42"); }
int main(void) { int n; setter(); __asm__("movl $magic, %0" : "=r"(n)); printf("%d\n", n); }
