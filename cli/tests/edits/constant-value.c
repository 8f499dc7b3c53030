// No body changes, but one folded a constant through a table of strings.
// rebuilds: initial
// keeps: apart
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
static const char *const names[] = {"ant", V ? "cat" : "bee"};
OPAQUE int initial(void) { return names[1][0]; }
OPAQUE int apart(int x) { return -x; }
int main(int argc, char **argv) { printf("%c %s %d\n", initial(), names[argc], apart(argc)); }
