// Constructors and destructors keep their order, and so do the entries of an explicit section.
#include <stdio.h>
#define HOOK(name, ...) __attribute__((__VA_ARGS__)) static void name(void) { puts(#name); }
HOOK(c, constructor) HOOK(a, constructor(200)) HOOK(d, constructor) HOOK(b, constructor(300))
HOOK(z, destructor) HOOK(y, destructor)
#define ENTRY(n) __attribute__((used, retain, section("entries"))) static const int entry##n = n;
#define TEN(n) ENTRY(n##0) ENTRY(n##1) ENTRY(n##2) ENTRY(n##3) ENTRY(n##4) ENTRY(n##5) ENTRY(n##6) ENTRY(n##7) ENTRY(n##8)
#define HUNDRED(n) TEN(n##0) TEN(n##1) TEN(n##2) TEN(n##3) TEN(n##4) TEN(n##5) TEN(n##6) TEN(n##7) TEN(n##8)
HUNDRED(1) HUNDRED(2) HUNDRED(3) HUNDRED(4)
extern const int __start_entries[], __stop_entries[];
__attribute__((section("far"), noinline)) int elsewhere(int x) { return x + 1; }
int main(int argc, char **argv) {
  unsigned hash = elsewhere(argc);
  for (const int *entry = __start_entries; entry < __stop_entries; entry++) hash = hash * 31 + *entry;
  printf("%u\n", hash);
}
