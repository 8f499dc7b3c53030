// Assembly that needs a constant compiles only where it is inlined, in the group and out of it.
// unsplit: inline-asm
// levels: 1 2
#include <stdio.h>
#define INLINE static inline __attribute__((always_inline))
INLINE int plain(int n) { int r; __asm__("movl %1, %0" : "=r"(r) : "i"(n)); return r; }
INLINE int chosen(int n) { int r; __asm__(".if %c1 > 3\nmovl $1, %0\n.else\nmovl $2, %0\n.endif" : "=r"(r) : "i"(n)); return r; }
static int calls;
static int counted(int n) { return n + ++calls; }
__attribute__((noinline)) static int low(void) { return counted(chosen(1) + plain(10)); }
__attribute__((noinline)) int high(void) { return counted(chosen(7) + plain(20)); }
int main(void) { int first = low(); printf("%d %d %d\n", first, high(), plain(30)); printf("%d\n", calls); }
