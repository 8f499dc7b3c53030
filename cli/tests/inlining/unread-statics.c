// Nothing reads these statics, so the program links although `missing` is defined nowhere. The block stays reachable.
// gone: missing hook counts last
// kept: block
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
void missing(void);
static void (*hook)(void);
static int counts[16];
static _Thread_local long last;
static void *block;
static inline __attribute__((always_inline)) void install(void) { hook = missing; }
__attribute__((noinline)) void note(int index, void *memory) {
  install();
  memset(counts, index, sizeof counts);
  counts[index] = last = index;
  block = memory;
}
int main(int argc, char **argv) { note(argc, malloc(8)), puts("noted"), block = argv[0], last = 1; }
