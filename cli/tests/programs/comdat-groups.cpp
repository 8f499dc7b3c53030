// A comdat group must come out whole, with the constructor that is keyed on it. Both parts bring the same groups.
// parts: 2
// flags: -std=c++20
#include <cstdio>
#include <stdexcept>
#include <string>
int next();
inline int first = next(), second = next();
template <int N> struct Slot { static int value; };
template <int N> int Slot<N>::value = next() * N;
inline std::string &label() { static std::string text = "label" + std::to_string(next()); return text; }
inline thread_local std::string local = label() + "!";
template <class T> struct Box {
  __attribute__((noinline)) Box(T v) : value(v) { if (v < 0) throw std::range_error("negative"); }
  __attribute__((noinline)) virtual ~Box() { std::printf("box %d\n", int(value)); }
  T value;
};
template struct Box<short>;
__attribute__((noinline)) inline int pick(int n) {
  switch (n) { case 0: return next(); case 1: return first; case 2: return std::puts("two"); case 3: return second; }
  return Box<long>(n).value;
}
#if PART == 0
int next() { static int count; return ++count; }
int other(int n) { return pick(n) + Slot<10>::value + local.size(); }
#else
int other(int);
static int early = next(), late = next();
int main(int argc, char **) {
  std::printf("%d %d %d %d %d %s\n", first, second, Slot<10>::value, early, late, local.c_str());
  Box<short> box(argc);
  try { for (int n = 4; n > -2; n--) std::printf("%d\n", pick(n) + other(n)); } catch (std::exception &e) { std::puts(e.what()); }
}
#endif
