// flags: -g
// fallback: debug-info
// levels: 2
#include <stdio.h>
int main(int argc, char **argv) { printf("%d\n", argc); }
