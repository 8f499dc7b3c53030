// An interpreter's table of labels moves with its blocks.
// rebuilds: interpret
// keeps: apart
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
OPAQUE long interpret(const char *code, long value) {
  static void *const steps[] = {&&end, &&square, &&negate};
#define NEXT goto *steps[*code++ - '0']
  NEXT;
square:
  if (V && value > 3) value--;
  value *= value; NEXT;
negate: value = 1 - value; NEXT;
end: return value;
}
OPAQUE int apart(int x) { return x | 64; }
int main(int argc, char **argv) { printf("%ld %d\n", interpret("12110", argc + 2), apart(argc)); }
