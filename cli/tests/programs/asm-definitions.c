// Top-level assembly defines functions, names statics, and makes aliases that no IR shows.
// unsplit: module-asm
// levels: 0 2
#include <stdio.h>
__attribute__((used)) static int base = 40;
__attribute__((used)) static int twice(int n) { return n * 2; }
int thrice(int n) { return n * 3; }
int exported(void), local(int), synonym(int), step_1(int), step_2(int);
__attribute__((visibility("hidden"))) int concealed(void);
__asm__(".text\n.globl exported, concealed\n.type exported, @function\n"
        "exported: concealed: movl base(%rip), %eax\nret\n.size exported, . - exported\n"
        "local: jmp twice\n"
        ".globl synonym\n.set synonym, thrice\n"
        ".irp n, 1, 2\nstep_\\n: leal \\n(%rdi), %eax\nret\n.endr");
int main(int argc, char **argv) {
  base += argc;
  printf("%d %d %d %d %d\n", exported(), concealed(), local(4), synonym(5), step_1(step_2(argc)));
}
