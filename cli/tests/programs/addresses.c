// Identical functions whose addresses are compared must survive --icf=safe, and one string is emitted once.
#include <stdio.h>
static int one(int x) { return x * 11; }
static int same(int x) { return x * 11; }
int (*volatile pointers[])(int) = {one, same};
static const char text[] = "one object";
__attribute__((noinline)) const char *start(void) { return text; }
__attribute__((noinline)) const char *middle(void) { return text + 4; }
__attribute__((noinline)) const char *literal(void) { return "shared literal"; }
__attribute__((noinline)) const char *literal_end(void) { return &"shared literal"[14]; }
int main(void) { printf("%d %td %td\n", pointers[0] == pointers[1], middle() - start(), literal_end() - literal()); }
