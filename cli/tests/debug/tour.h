#include <stdarg.h>
#include <stdio.h>

#define APART __attribute__((noinline))

APART void observe(long value) { printf("%ld\n", value); }

static inline int twice(int half) {
  static int calls;
  int whole = half * 2;
  observe(whole + ++calls); // stop: twice
  return whole + 1;
}
