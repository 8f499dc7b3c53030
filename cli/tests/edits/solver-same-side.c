// Another argument, on the same side of the callee's only test.
// rebuilds: main
// keeps: route
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
OPAQUE static void route(unsigned size, int id) { printf(size > 4096 ? "heap %d\n" : "stack %d\n", id); }
int main(int argc, char **argv) { route(V ? 512 : 64, argc), route(8, argc); }
