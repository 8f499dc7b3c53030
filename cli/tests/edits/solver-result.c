// A callee's result decides a branch in a caller that does not inline it.
// rebuilds: version gate
// keeps: recent
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
OPAQUE static int version(void) { puts("asked"); return V ? 7 : 3; }
OPAQUE void gate(void) { if (version() > 5) puts("new"); else printf("old %d\n", 0); }
OPAQUE void recent(int id) { if (version() > 1) printf("recent %d\n", id); else puts("ancient"); }
int main(int argc, char **argv) { gate(), recent(argc); }
