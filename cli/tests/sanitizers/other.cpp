#include <stdlib.h>

// Its assembly adds a symbol, which puts it into an unsplit group.
static int spelled[2];
__asm__(".globl answer\nanswer: movl _ZL7spelled(%rip), %eax\nret");

int configured = rand();
void escape(void *) { __asm__ volatile("" : : "r"(spelled) : "memory"); }
