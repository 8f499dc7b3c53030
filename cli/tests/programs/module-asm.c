// Top-level assembly can define anything for the functions that follow.
// unsplit: module-asm
// levels: 2
#include <stdio.h>
__asm__(".macro seven reg\nmovl $7, \\reg\n.endm");
int main(void) { int n; __asm__("seven %0" : "=r"(n)); printf("%d\n", n); }
