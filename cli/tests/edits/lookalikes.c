// Two bodies look alike but for whether they name one static or two.
// rebuilds: shuffle
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
static int left = 1, right = 1;
OPAQUE int shuffle(int n) { left += n; return V ? left : right; }
OPAQUE void disturb(int n) { right += n; }
int main(int argc, char **argv) { disturb(argc * 5); printf("%d\n", shuffle(argc)); }
