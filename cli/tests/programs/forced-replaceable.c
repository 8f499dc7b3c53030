// clang inlines a weak definition where it is forced to, whatever replaces it, and nowhere else.
// parts: 2
#include <stdio.h>
#if PART == 0
__attribute__((weak)) int answer(void) { return 1; }
__attribute__((weak, always_inline)) int always(void) { return 3; }
__attribute__((flatten)) static int flat(void) { return answer(); }
int main(void) {
  int forced;
  [[clang::always_inline]] forced = answer();
  printf("%d %d %d %d\n", flat(), forced, answer(), always());
}
#else
int answer(void) { return 2; }
int always(void) { return 4; }
#endif
