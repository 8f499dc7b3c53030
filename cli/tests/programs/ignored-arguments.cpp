// Callers pass poison for what a callee ignores. No pass may take that for an argument that means something.
#include <cstdio>
#define OPAQUE __attribute__((noinline))

static char arena[64];
OPAQUE __attribute__((alloc_size(1))) static void *carve(unsigned long) { return arena + std::printf("carved "); }

// `even` is small before `grown` is inlined into it, and then still branches on `spare`.
static int odd(int n, int spare);
static int grown(int n) {
#define FOUR(step) step; step; step; step
  FOUR(FOUR(FOUR(n += std::printf("%d ", n))));
  return n;
}
static int even(int n, int spare) {
  if (spare * 6 + 1 == spare * 4)
    return std::puts("never");
  return n > 0 ? odd(n - 1, 1) : grown(n);
}
static int odd(int n, int spare) { return n > 0 ? even(n - 1, spare) + even(n - 2, n) : 1; }

int main(int argc, char **) {
  void *block = carve(argc + 15);
  std::printf("%lu %d\n", __builtin_dynamic_object_size(block, 0), block == arena);
  std::printf("%d\n", even(argc + 3, argc) + odd(argc + 2, argc));
}
