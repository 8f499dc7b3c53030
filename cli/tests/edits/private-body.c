// A callee that is not inlined changes inside, and its callers see nothing of it.
// rebuilds: mix
// keeps: chain main
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
OPAQUE static unsigned mix(unsigned seed) { return (seed ^ (V ? 0x9e37 : 0x85eb)) * 33; }
OPAQUE unsigned chain(unsigned seed) { return mix(mix(seed)); }
int main(int argc, char **argv) { printf("%u\n", chain(argc)); }
