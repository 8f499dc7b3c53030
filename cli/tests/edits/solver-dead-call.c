// A call behind a branch that is decided false is no dependency.
// rebuilds: note
// keeps: work
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
static int chatty;
static void note(int x) { printf(V ? "now %d\n" : "was %d\n", x); }
OPAQUE int work(int x) { if (chatty) note(x); return x + 4; }
int main(int argc, char **argv) { note(work(argc)); }
