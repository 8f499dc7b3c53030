// As two declarations, a variable and its weak alias would seem to be two objects.
// unsplit: aliased-variable
// levels: 2
#include <stdio.h>
int real;
extern int other __attribute__((weak, alias("real")));
int main(int argc, char **argv) { real = 1; other = argc + 1; printf("%d\n", real); }
