// GNU ld rejects a hidden symbol that nobody defines, even one that optimization has left unused.
// levels: 1 2 3 s z
#include <stdio.h>
__attribute__((visibility("hidden"))) void nowhere(void);
__attribute__((visibility("hidden"))) extern int nothing;
__attribute__((noinline)) static void forbidden(void) { nowhere(); }
static inline void check(int n) { if (__builtin_constant_p(n) && n < 0) forbidden(); }
int main(int argc, char **argv) {
  check(argc);
  for (int i = 0; i < 3; i++) if (i > 5) nothing++;
  puts("linked");
}
