// The callee is spelled another way but simplifies to the same body.
// rebuilds: clear
// keeps: user main
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
static unsigned clear(unsigned x) { return V ? x >> 4 << 4 : x & ~15u; }
OPAQUE unsigned user(unsigned x) { return clear(x) + clear(x * 7); }
int main(int argc, char **argv) { printf("%u\n", user(argc + 40)); }
