// A static loses one of its two callers, so that the other may absorb it.
// rebuilds: remaining
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
#define LINE(k) printf("%d ", n * k + n / k);
static void bulky(int n) { LINE(3) LINE(5) LINE(7) LINE(9) LINE(11) LINE(13) LINE(15) LINE(17) LINE(19) LINE(21) }
OPAQUE void remaining(int n) { bulky(n); puts("remaining"); }
OPAQUE void departing(int n) {
#if !V
  bulky(n + 1);
#endif
  puts("departing");
}
int main(int argc, char **argv) { remaining(argc), departing(argc); }
