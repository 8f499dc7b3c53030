#include "program.h"

int delegate(int value);

__attribute__((noinline)) int relay(int value) {
  struct span span = {value, 100};
  return width(&span) + delegate(value) + 1;
}
