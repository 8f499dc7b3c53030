#include "program.h"

namespace shapes {
template <typename Length> struct Square {
  Length side;
  Length area() const {
    Length product = side * side;
    observe(product); // stop: area
    return product;
  }
};
} // namespace shapes

int area(int side) {
  shapes::Square<long> square{side};
  return square.area() + 1;
}
