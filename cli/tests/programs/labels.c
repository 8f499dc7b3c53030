// Tables of labels, and of their differences, travel with their function. So do the labels of asm goto.
#include <stdio.h>
static inline int run(const char *code) {
  static const int offsets[] = {&&stop - &&stop, &&up - &&stop, &&twice - &&stop};
  int value = 0;
  goto *(&&stop + offsets[*code++ - '0']);
up: value++; goto *(&&stop + offsets[*code++ - '0']);
twice: value *= 2; goto *(&&stop + offsets[*code++ - '0']);
stop: return value;
}
static int jump(int n) { __asm__ goto("test %0, %0; jnz %l1" : : "r"(n) : "cc" : taken); return 0; taken: return 1; }
int main(int argc, char **argv) { printf("%d %d %d %d\n", run("11210"), run("120"), jump(argc), jump(argc - 1)); }
