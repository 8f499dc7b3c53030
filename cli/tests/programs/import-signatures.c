// A static with one call is imported as internal. If it is not inlined, its signature must stay: -O3 would promote
// the pointer, and one argument is dead.
#include <stdio.h>
#define R(x) x x x x x x x x
struct pair { int a, b; };
volatile int sink;
static int huge(const struct pair *p, int dead, int n) { unsigned v = p->a + p->b; R(R(R(v = v * 3 + sink; sink = v ^ n;)) sink = n;) R(R(R(v += sink;))) return v & 255; }
__attribute__((weak)) int replaceable(void) { return 1; }
int main(int argc, char **argv) { struct pair p = {argc, 2}; printf("%d %d\n", huge(&p, 9, argc), replaceable()); }
