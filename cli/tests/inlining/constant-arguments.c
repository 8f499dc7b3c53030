// Constant arguments leave little of a large callee: one by itself, two together, and one that a wrapper passes on.
// gone: by_kind by_both forwarded
#include <stdio.h>
volatile unsigned port[8];
#define STEP(n) port[(n) & 7] = port[x & 7] * (n) + x;
#define STEPS(n) STEP(n) STEP(n + 1) STEP(n + 2) STEP(n + 3) STEP(n + 4) STEP(n + 5) STEP(n + 6) STEP(n + 7)
#define LARGE(n) STEPS(n) STEPS(n + 8) STEPS(n + 16) STEPS(n + 24) STEPS(n + 32)
#define DEFINE(name, ...) \
  inline unsigned name(int kind, const char *note, unsigned x) { __VA_ARGS__ return x + kind; }
DEFINE(by_kind, if (kind != 37) { LARGE(2) })
DEFINE(by_both, if (kind) { LARGE(3) } if (note) { LARGE(5) })
DEFINE(forwarded, switch (kind) { case 4: break; case 5: LARGE(7) break; default: LARGE(11) })
inline unsigned wrapper(int kind, unsigned x) { return forwarded(kind, "", x) * 3; }
int main(int argc, char **argv) { printf("%u %u %u\n", by_kind(37, "", argc), by_both(0, 0, argc), wrapper(4, argc)); }
