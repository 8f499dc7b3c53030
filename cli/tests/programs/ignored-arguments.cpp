// Callers pass poison for what a callee ignores, so none may be shown a form of it that still looks at the argument.
#include <cstdio>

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
  std::printf("%d\n", even(argc + 3, argc) + odd(argc + 2, argc));
}
