#include "tour.h"

#include <vector>

namespace shapes {
struct Shape {
  virtual ~Shape() = default;
  virtual long area() const = 0;
  static int made;
  enum class Kind : char { Plain = 'p', Fancy = 'f' } kind = Kind::Fancy;
};
int Shape::made;
thread_local double scale = 1.5;

template <typename Side, int Copies> struct Square : Shape {
  explicit Square(Side side) : side(side) { made++; }
  APART long area() const override {
    observe(side);
    observe(made); // stop: area
    return side * side * Copies;
  }
  Side side;
};
} // namespace shapes

namespace {
struct Guard {
  int id;
  ~Guard() {
    observe(id); // stop: guard
    observe(id + 1);
  }
};
int hidden = 7;
} // namespace

template <int *Counter> APART void bump() { observe(++*Counter); }

// part: leaf
APART long leaf(const shapes::Shape &shape, int count) {
  using namespace shapes;
  int renamed = count + hidden;
  auto visit = [&](int step) {
    observe(step + renamed); // stop: lambda
    return twice(step);
  };
  scale *= 2;
  return visit(count) + shape.area();
}

// part: thrower
APART void thrower(int code) {
  Guard guard{code};
  observe(code); // stop: thrower
  if (code > 1)
    throw code;
}

// part: main
int main(int argc, char **) {
  shapes::Square<short, 2> square(argc + 2);
  std::vector<int> numbers{argc, 2, 3};
  for (int number : numbers)
    observe(number);
  bump<&hidden>();
  observe(leaf(square, numbers.back()));
  try {
    thrower(argc + 1);
  } catch (int caught) {
    observe(caught); // stop: main
  }
}
