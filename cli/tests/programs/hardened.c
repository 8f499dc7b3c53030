// Hardening adds notes and thunks to every piece, and _FORTIFY_SOURCE needs the size of a variable in another.
// flags: -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fcf-protection -fstack-clash-protection -fexceptions
// levels: 1 2 3 s z
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
char buffer[24];
static jmp_buf back;
static size_t room(char *p) { return __builtin_object_size(p, 0); }
static void release(int *p) { printf("released %d\n", *p); }
static double total(int n, ...) { va_list l; va_start(l, n); double t = 0; while (n--) t += va_arg(l, double); va_end(l); return t; }
__attribute__((noinline)) static void leave(int n) { longjmp(back, n); }
int main(int argc, char **argv) {
  __attribute__((cleanup(release))) int held = argc;
  strncpy(buffer, "fortified", argc + 9);
  if (!setjmp(back)) leave(3);
  printf("%s %zd %.2f\n", buffer, room(buffer + 4), total(2, 1.5, 2.25));
}
