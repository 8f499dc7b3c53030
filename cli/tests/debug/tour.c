#include "tour.h"

enum colour { RED, GREEN = 5 };
struct point {
  int x;
  short y;
  unsigned flag : 1;
  enum colour colour;
};
typedef struct point point;

static int hidden = 7;
_Thread_local long per_thread = 11;
const char *greeting = "hello";

// part: leaf
APART int leaf(int count, point *where) {
  int renamed = count + where->x;
  observe(renamed);
  per_thread += hidden++;
  observe(per_thread); // stop: leaf
  return twice(renamed) + renamed;
}

// part: array
// Optimizing would lose the array's address.
__attribute__((optnone)) APART long array(int length) {
  struct tally {
    long sum;
  } tally = {0};
  int squares[length];
  for (int index = 0; index < length; index++) {
    squares[index] = index * index;
    observe((long)squares[index]);
  }
  observe(length); // stop: array
  return tally.sum + squares[length - 1];
}

// part: forgetful
APART int forgetful(int first, signed char narrow) {
  long widened = narrow;
  observe(first + widened);
  observe(0); // stop: forgetful
  return 3;
}

// part: variadic
APART int variadic(int count, ...) {
  va_list list;
  va_start(list, count);
  int total = 0;
again:
  total += va_arg(list, int);
  if (--count)
    goto again;
#include "steps.inc"
  va_end(list);
  return total;
}

// part: recursive
APART unsigned recursive(unsigned depth) {
  if (depth == 0) {
    observe(-1); // stop: recursive
    return 1;
  }
  unsigned below = recursive(depth - 1);
  observe(below);
  return below * 3;
}

// part: main
int (*volatile indirect)(int) = twice;

int main(int argc, char **argv) {
  point origin = {argc + 1, -3, 1, GREEN};
  observe(leaf(argc + 3, &origin));
  observe(array(argc + 2));
  observe(forgetful(41 + argc, -5));
  observe(variadic(argc + 1, -10, -20));
  observe(recursive(argc + 1));
  observe(indirect(origin.y)); // stop: main
}
