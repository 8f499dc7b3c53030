// These constructors run at compile time. The one that prints cannot, and the later priority must wait for it.
// gone: square Limits early
// kept: noisy late
#include <cstdio>
struct Limits {
  int depth, *self;
  __attribute__((noinline)) Limits(int depth);
};
namespace {
__attribute__((noinline)) int square(int n) { return n * n; }
} // namespace
inline Limits::Limits(int depth) : depth(depth > 3 ? square(depth) : 0), self(&this->depth) {}
int count = 1;
Limits limits __attribute__((init_priority(101)))(8);
__attribute__((constructor(102))) static void early() { count += limits.depth; }
__attribute__((constructor(103))) static void noisy() { std::printf("%d\n", count); }
__attribute__((constructor(104))) static void late() { count *= 2; }
int main() { std::printf("%d %d\n", count, *limits.self); }
