// An address that an import only hands to a call shows nothing, even if the function returns it too.
// rebuilds: 
// keeps: warn checked which main
int printf(const char *, ...);
#define OPAQUE __attribute__((noinline))
struct site { const char *file; int line; };
static const struct site sites[] = { { "a.c", 4 + V }, { V ? "b.c" : "c.c", 8 } };
__attribute__((weak)) void show(const struct site *at) { printf("%s:%d\n", at->file, at->line); }
static void warn(int bad, const struct site *at) { if (bad) show(at); }
OPAQUE int checked(int x) { warn(x & 1, sites); warn(x < 9, x > 4 ? sites : sites + 1); return x; }
__attribute__((weak)) const struct site *which(void) { return sites + 1; }
int main(int argc, char **argv) { checked(argc), show(which()); }
