// Calls through constant tables become direct two levels down, and the callee has such a call of its own.
// gone: scale shift combine
#include <stdio.h>
struct operations { int (*first)(int); int (*second)(int); };
static int scale(int x) { return x * 7; }
static int shift(int x) { return x + 11; }
static const struct operations inner = {scale, shift};
static int apply(const struct operations *table, int x) { return table->first(x) ^ table->second(x); }
static int combine(int x) { return apply(&inner, x) + 1; }
static const struct operations outer = {combine, shift};
static int middle(int x) { return apply(&outer, x); }
__attribute__((noinline)) int top(int x) { return middle(x) - middle(x + 5); }
int main(int argc, char **argv) { printf("%d\n", top(argc)); }
