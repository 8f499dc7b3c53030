// A pointer's offset adds up through the callees that are inlined.
// rebuilds: far
// keeps: near main
int printf(const char *, ...);
#define OPAQUE __attribute__((noinline))
struct limits { const char *unit; int low, high; };
static const struct limits ranges[] = { { "m", 1, 9 }, { "kg" + 1, 20, 90 + V } };
static int width(const int *ends) { return ends[1] - ends[0]; }
static int span(const struct limits *of) { return width(&of->low) + of->unit[0]; }
OPAQUE int near(int x) { return x * span(&ranges[0]) + ranges[1].unit[0]; }
OPAQUE int far(int x) { return x * span(&ranges[1]); }
int main(int argc, char **argv) { printf("%d %d\n", near(argc), far(argc)); }
