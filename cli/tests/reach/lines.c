// Line numbers that only become arguments are holes. One that is computed with, or that a table holds, is not.
// rebuilds: computed tabled
// keeps: direct wrapped merged same twice main
int printf(const char *, ...);
#define OPAQUE __attribute__((noinline))
#line 100
#if V
#line 300
#endif
__attribute__((weak)) void note(int line) { printf("line %d\n", line); }
OPAQUE static void trace(const char *name, long line) { if (line) printf("%s at %ld\n", name, line); }
static int corrupt(int line) { printf("corrupt at %d\n", line); return 11; }
static int next(int line) { note(line + 1); return 0; }
OPAQUE void direct(void) { note(__LINE__); }
OPAQUE int wrapped(int x) { return x ? corrupt(__LINE__) : 0; }
OPAQUE void merged(int x) {
    int line = 0;
    if (printf("a") < x) { line = __LINE__; goto error; }
    if (printf("b") == x) { line = __LINE__; goto error; }
    return;
error:
    trace("merged", line);
}
OPAQUE void same(int x) { int line = 0; if (printf("c") < x) line = __LINE__; else { printf("d"); line = __LINE__; } trace("same", line); }
OPAQUE int twice(void) { return corrupt(__LINE__) + corrupt(__LINE__ + 70000); }
OPAQUE void computed(void) { next(__LINE__), next(__LINE__); }
OPAQUE void tabled(int x) {
    int line = 0;
    switch (x) { case 0: line = __LINE__; break; case 1: line = 7; break; case 2: line = 90; break; case 3: line = 4; }
    note(line);
}
int main(int argc, char **argv) { direct(), wrapped(argc), merged(argc), same(argc), twice(), computed(), tabled(argc - 1); }
