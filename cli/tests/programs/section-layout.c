// A program can read a named section as a whole, so the order and the padding in it matter.
#include <stdio.h>
#define RECORD(n) \
  static const int record##n __attribute__((section("records"), used, aligned(n % 6 == 3 ? 8 : 4))) = n;
#define TEN(n) RECORD(n##0) RECORD(n##1) RECORD(n##2) RECORD(n##3) RECORD(n##4) RECORD(n##5) RECORD(n##6) \
  RECORD(n##7) RECORD(n##8) RECORD(n##9)
#define RECORDS(n) TEN(n##0) TEN(n##1) TEN(n##2) TEN(n##3) TEN(n##4) TEN(n##5)
RECORDS(1) RECORDS(2) RECORDS(3) RECORDS(4) RECORDS(5) RECORDS(6) RECORDS(7) RECORDS(8) RECORDS(9)
static const int kept1 __attribute__((section("records"), used, retain)) = 1;
static const char narrow[4] __attribute__((section("records"), used, retain)) = {2};
static const int kept2 __attribute__((section("records"), used, retain, aligned(64))) = 3;
extern const int __start_records[], __stop_records[];

__attribute__((used)) static void by_assembly(void) { puts("by assembly"); }
static void by_hand(void) { puts("by hand"); }
static void (*entry)(void) __attribute__((section(".init_array"), used)) = by_hand;
__attribute__((constructor)) static void by_attribute(void) { puts("by attribute"); }

int main(void) {
  __asm__ volatile(".pushsection .init_array, \"aw\"; .balign 8; .quad by_assembly; .popsection");
  unsigned sum = *(const volatile int *)&record100;
  for (const int *word = __start_records; word < __stop_records; word++)
    sum = sum * 31 + *word;
  printf("%u\n", sum);
}
