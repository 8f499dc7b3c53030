// Passes invent a lookup table and a string, which the kept function still needs.
// rebuilds: edited
// keeps: kept
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
static int weight(int kind) {
  printf("weighing\n");
  switch (kind) { case 0: return 7; case 1: return 19; case 2: return 4; case 3: return 88; case 4: return 61; }
  return -1;
}
OPAQUE int edited(int kind) { return weight(kind) + (V ? 100 : 200); }
OPAQUE int kept(int kind) { return weight(kind) * 3; }
int main(int argc, char **argv) { for (int k = 0; k < argc + 5; k++) printf("%d %d\n", edited(k), kept(k)); }
