// New strings, anonymous structs, static locals and assembly shift the numbers of all that follow.
// rebuilds: top
// keeps: bottom
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
OPAQUE void top(int n) {
#if V
  static int calls;
  static struct { long a, b; } pair;
  __asm__ volatile("nop");
  printf("extra %d %ld\n", calls += n, pair.b += n);
#endif
  printf("top %d\n", n);
}
OPAQUE void bottom(int n) {
  static int calls;
  static struct { char a; int b; } pair;
  __asm__ volatile("nop; nop");
  printf("bottom %d %d\n", calls += n, pair.b -= n);
}
int main(int argc, char **argv) { top(argc), bottom(argc), bottom(argc + 1); }
