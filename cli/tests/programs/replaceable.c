// A weak definition is never inlined or reasoned about, and a weak declaration may be null.
// parts: 2
#include <stdio.h>
#if PART == 0
__attribute__((weak)) int answer(void) { return 1; }
__attribute__((weak)) const int limit = 1;
__attribute__((weak)) void absent(void);
static void idle(void) {}
void handler(void) __attribute__((weak, alias("idle")));
int tentative __attribute__((common));
int main(void) { printf("%d %d %d %d %d\n", answer(), limit, absent == 0, handler == idle, tentative); }
#else
int answer(void) { return 2; }
const int limit = 2;
int tentative = 5;
#endif
