#include "../program.h"

__attribute__((weak)) int overridden = 10;
static volatile int hidden = 4;

__attribute__((weak)) void replaced(int given) { observe(-given); }

__attribute__((noinline)) static void forget(int first) {
  observe(first);
  observe(0); // stop: forget
  observe(1);
}

int width(struct span *span) {
  {
    enum { limit = 50 };
    static volatile int calls;
    calls += limit;
  }
  long whole = span->high - span->low + hidden;
  forget(41);
  observe(whole); // stop: width
  observe(whole);
  return overridden;
}

// clang gives the declaration of such a function no subprogram.
_Noreturn void quit(int status);

__attribute__((noinline)) int delegate(int value) {
  forget(value);
  replaced(17);
  if (value == 1)
    quit(23);
  return value;
}
