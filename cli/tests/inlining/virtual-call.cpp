// The object's type is known in a function that is then inlined itself.
// gone: area
#include <cstdio>
namespace {
struct Shape { virtual int area() const = 0; };
struct Square final : Shape {
  int side;
  explicit Square(int side) : side(side) {}
  int area() const override { return side * side; }
};
int measure(const Shape &shape) { return shape.area(); }
int square(int side) { return measure(Square(side)); }
} // namespace
__attribute__((noinline)) int both(int side) { return square(side) + square(side + 2); }
int main(int argc, char **) { std::printf("%d\n", both(argc)); }
