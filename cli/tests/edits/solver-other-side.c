// Another argument, which leaves the callee's test undecided.
// rebuilds: main route
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
OPAQUE static void route(unsigned size, int id) { if (size > 4096) puts("heap"); else printf("stack %d\n", id); }
int main(int argc, char **argv) { route(V ? 8192 : 64, argc), route(8, argc); }
