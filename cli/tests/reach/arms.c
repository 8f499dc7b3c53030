// Constants, ranges and null each decide which blocks of an inlined callee count.
// rebuilds: step edited_arm any_arm
// keeps: first_arm low_arms no_output
int printf(const char *, ...);
#define OPAQUE __attribute__((noinline))
static inline int step(unsigned how, int x, int *out) {
    if (how == 0) return x / 3;
    if (how == 1) return 100 % x;
    if (!out) return 7 / x;
    *out = V ? x * x : x;
    return 0;
}
int result;
OPAQUE int first_arm(int x) { return step(0, x, &result); }
OPAQUE int low_arms(int x) { return step(x & 1, x, &result); }
OPAQUE int no_output(int x) { return step(x, x, 0); }
OPAQUE int edited_arm(int x) { return step(2, x, &result), result; }
OPAQUE int any_arm(int x) { return step(x, x, &result), result; }
int main(int argc, char **argv) {
    printf("%d %d %d ", first_arm(argc + 8), low_arms(argc + 6), no_output(argc + 1));
    printf("%d\n", edited_arm(argc + 4));
    printf("%d\n", any_arm(argc + 5));
}
