// A static that nothing wrote has its address handed out, and a function gains an unseen caller.
// rebuilds: mode scale
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
#include <stdlib.h>
static int setting = 2;
OPAQUE static int scale(int by) { return by * 100 + rand() % 1; }
OPAQUE int mode(void) { return setting; }
int (*volatile hook)(int);
int main(void) {
#if V
  sscanf("9", "%d", &setting);
  hook = scale;
  printf("%d\n", hook(8));
#endif
  printf("%d %d\n", mode(), scale(1));
}
