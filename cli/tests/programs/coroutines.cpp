// Splitting a coroutine creates functions, which belong to whoever inlines it too.
// flags: -std=c++20
#include <coroutine>
#include <cstdio>
struct Numbers {
  struct promise_type {
    int value;
    Numbers get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(int v) { value = v; return {}; }
    void return_void() {}
    void unhandled_exception() { std::puts("thrown"); }
  };
  std::coroutine_handle<promise_type> handle;
  ~Numbers() { handle.destroy(); }
};
// A created function passes poison to it, and so must go on seeing it as one that takes that.
__attribute__((noinline)) static int square(const int &, int n) { return std::printf("%d: ", n), n * n; }
static Numbers squares(int n) { for (int i = 0; i < n; i++) co_yield square(n, i); }
inline Numbers failing(int n) { co_yield n; throw n; }
static void drain(Numbers all) { while (all.handle.resume(), !all.handle.done()) std::printf("%d\n", all.handle.promise().value); }
int main(int argc, char **) { std::noop_coroutine().resume(); drain(squares(argc + 3)); drain(failing(argc)); drain(squares(2)); }
