// An edit to one entry reaches only those who can read it, whatever bounds the others.
// rebuilds: exactly up_to_it anywhere
// keeps: counted walked guarded masked copied
int printf(const char *, ...);
#define OPAQUE __attribute__((noinline))
static const short primes[12] = { 2, 3, 5, 7, 11, 13, 17, 19, 23, 29 + V, 31, 37 };
OPAQUE int counted(int x) { for (int i = 1; i < 9; i += 2) x = x % primes[i] * 5; return x; }
OPAQUE int walked(int x) { for (const short *p = primes; p != primes + 6; p++) x ^= *p << (x & 3); return x; }
OPAQUE int guarded(int i) { return i >= 10 && i < 12 ? primes[i] : -1; }
OPAQUE int masked(int i) { return primes[i & 7]; }
OPAQUE void copied(short *to) { __builtin_memcpy(to, primes + 1, 16); }
OPAQUE int exactly(int x) { return x * primes[9]; }
OPAQUE int up_to_it(int x) { for (int i = 0; i <= 9; i++) x = x * 3 + primes[i]; return x; }
OPAQUE int anywhere(int i) { return primes[i]; }
int main(int argc, char **argv) {
    short some[8];
    copied(some);
    printf("%d %d %d %d %d\n", counted(argc + 90), walked(argc), guarded(argc + 9), masked(argc + 14), some[argc]);
    printf("%d %d %d\n", exactly(argc), up_to_it(argc), anywhere(argc + 8));
}
