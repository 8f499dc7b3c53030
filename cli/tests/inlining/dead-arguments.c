// Nothing looks at these arguments and results, so the program links although three symbols are defined nowhere.
// gone: passed_on recurring returned
// kept: ignores forwards counts_down answers
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
extern int passed_on, recurring, returned;
OPAQUE int ignores(int *unused, int n) { return printf("%d\n", n); }
OPAQUE static int forwards(int n, int *further) { return ignores(further, n) + 1; }
OPAQUE static int counts_down(int n, int *again) { return n > 0 ? printf("%d\n", counts_down(n - 1, again)) : 0; }
OPAQUE static int *answers(int n) { return printf("%d\n", n) > 3 ? &returned : 0; }
// Its argument says how large the block is, although its body ignores it.
OPAQUE __attribute__((alloc_size(1))) static void *carve(size_t size) {
  static char arena[64];
  return arena + printf("carved ");
}
int main(int argc, char **argv) {
  void *block = carve(argc + 15);
  printf("%zu\n", __builtin_dynamic_object_size(block, 0));
  answers(forwards(argc, &passed_on));
  answers(counts_down(argc + 2, &recurring));
}
