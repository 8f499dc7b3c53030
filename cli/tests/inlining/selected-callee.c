// A call becomes direct in a function that is then inlined itself.
// gone: below above
#include <stdio.h>
static int below(const int *value, int bound) { return *value < bound; }
static int above(const int *value, int bound) { return *value > bound; }
static inline __attribute__((always_inline)) int count(const int *values, int length, int bound, int downwards) {
  int (*const holds)(const int *, int) = downwards ? below : above;
  int found = 0;
  for (int index = 0; index < length; index++) found += holds(values + index, bound);
  return found;
}
static int count_below(const int *values, int length, int bound) { return count(values, length, bound, 1); }
static int count_above(const int *values, int length, int bound) { return count(values, length, bound, 0); }
__attribute__((noinline)) int either(const int *values, int length, int bound, int way) {
  return way ? count_below(values, length, bound) : count_above(values, length, bound);
}
int main(int argc, char **argv) {
  int values[] = {0, 1, 2, 3, 4};
  printf("%d %d\n", either(values, 4 + argc, argc, argc), either(values, 4 + argc, argc, !argc));
}
