// Statics that are named like library functions must not get those functions' attributes or be folded as them.
int printf(const char *, ...);
static char *kept;
__attribute__((noinline)) static int access(char *path, int mode) { kept = path; *path = 'x'; return mode; }
__attribute__((noinline)) static int isascii(int c) { return printf("asked %d\n", c); }
int main(int argc, char **argv) {
  char path[] = "abc";
  access(path, argc);
  kept[1] = 'y';
  printf("%s %c%c %d\n", path, path[0], path[1], isascii(argc));
}
