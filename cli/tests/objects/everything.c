// Something for each kind of section and symbol that LLVM writes. All code is kept apart, so that inlining decides nothing.
#define APART __attribute__((noinline))
#pragma comment(lib, "m")
void use(const void *);
extern int maybe __attribute__((weak));

static _Thread_local int depth = 3, calls;
int tentative, huge[100000] = {1};
const char *names[] = {"one", "two"};
const int *const pointer = &tentative;
__attribute__((used, retain)) static int retained_variable = 4;

APART static int local(int n) { return (depth += n) * ++calls; }
APART static int table(int n) {
  switch (n) {
  case 0: use(0); break;
  case 1: use(&maybe); break;
  case 2: return local(depth);
  case 3: use(&tentative); break;
  case 4: use(names); break;
  }
  return 1;
}
int (*hook)(int) = table;

double scaled(double x) { return x * 1.2345 + hook(3); }
__attribute__((cold)) int rare(int (*call)(int)) { return call(1) + call(2); }
__attribute__((weak)) int replaceable(int (*call)(int)) { return call(3) + 1; }
__attribute__((section("own"))) int first(int n) { return local(n) + 1; }
APART __attribute__((section("own"), aligned(64))) int second(int n) { return local(n) + 2; }
__attribute__((visibility("protected"), alias("first"))) int alias(int);
__attribute__((used, retain)) static void retained_function(void) { use(&depth); }
__attribute__((constructor(200))) static void start(void) { use(&calls); }
__attribute__((destructor)) static void stop(void) { use(huge); }
void never(void) { __builtin_unreachable(); }

static void *resolve(void) { return second; }
int chosen(int) __attribute__((ifunc("resolve")));
