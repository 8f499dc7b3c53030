#include "program.h"
#include <stdio.h>
#include <stdlib.h>

int limit = 1;
int overridden = 20;
static volatile int hidden = 3;

__attribute__((noinline)) void observe(long value) { printf("%ld\n", value); }

__attribute__((noinline)) void replaced(int given) {
  observe(given);
  observe(0); // stop: replaced
  observe(1);
}

__attribute__((noinline)) _Noreturn void quit(int status) {
  observe(status);
  observe(0); // stop: quit
  exit(0);
}

int main(int argc, char **argv) {
  struct span span = {argc, 10};
  observe(width(&span));
  observe(area(argc + hidden));
  observe(relay(argc)); // stop: main
  return 0;
}
