// The cost model, or an unlikely call, keeps a callee from being imported.
// rebuilds: costly unlikely
// keeps: plain careful main
int printf(const char *, ...);
#define OPAQUE __attribute__((noinline))
int costly(int x) {
    printf("%d\n", x), printf("%d\n", x * x + V), printf("%x\n", x ^ 5), printf("%o\n", x * 9), printf("%u\n", x - 4);
    printf("%d\n", x / 3), printf("%d\n", x % 7), printf("%d\n", x << x), printf("%c\n", x + 64), printf("%d\n", -x);
    return x;
}
static int unlikely(volatile int *p) {
#define FOUR *p += 1, *p += 2, *p += 3, *p += 4
    FOUR, FOUR, FOUR, *p += 5 + V;
    return *p;
}
volatile int counter, *pointer = &counter;
OPAQUE int plain(int x) { return costly(x) + 1; }
OPAQUE int careful(int x) { return __builtin_expect(x == 1, 0) ? unlikely(pointer) : x; }
OPAQUE int eager(void) { return unlikely(pointer); }
int main(int argc, char **argv) { int a = plain(argc), b = careful(argc); printf("%d %d %d\n", a, b, eager()); }
