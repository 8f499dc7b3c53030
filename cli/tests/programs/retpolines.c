// Code generation repeats a thunk, in a group of its own, in every piece that makes an indirect call.
// flags: -mretpoline
// levels: 2
#include <stdio.h>
int (*volatile say)(const char *) = puts;
__attribute__((noinline)) int first(void) { return say("first") > 0; }
int main(void) { return !(first() && say("second") > 0); }
