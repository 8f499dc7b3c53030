// One function's assembly refers to a label in another's.
// unsplit: inline-asm
// levels: 2
#include <stdio.h>
__attribute__((noinline)) void holder(void) { __asm__ volatile("jmp 1f\nstash: .long 99\n1:"); }
int main(void) { int n; holder(); __asm__("movl stash(%%rip), %0" : "=r"(n)); printf("%d\n", n); }
