// A call that no analysis saw, with an argument that the narrowed callee lacks the block for.
// rebuilds: step
// keeps:
int printf(const char *, ...);
#define OPAQUE __attribute__((noinline))
static int step(int how, int x) {
    if (how == 0) return 100 / x;
    return 50 % x + V;
}
static int (*const steps[])(int, int) = { step, step };
static int through(int which, int how, int x) { return steps[which](how, x); }
OPAQUE int both(int x) { int (*const *all)(int, int) = steps; return step(0, x) + all[x & 1](1, x + 6) + through(1, x, 9); }
int main(int argc, char **argv) { printf("%d\n", both(argc)); }
