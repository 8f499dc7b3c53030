// Each case of `bug` has one fault for AddressSanitizer. `one` is 1, which no compiler can know.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern int configured;
int table[10];
static short counts[5];
volatile int sink;
int *volatile kept;
void escape(void *);

namespace deep {
const char *greeting = "hello";
}

struct Wide {
  long parts[5];
};

static int read_at(const int *numbers, int index) { return numbers[index]; }

__attribute__((noinline)) int frame(int one) {
  char text[20];
  int numbers[4];
  escape(text), escape(numbers);
  return read_at(numbers, 3 + one);
}

static int inlined(int one) {
  char inner[7];
  escape(inner);
  return inner[6 + one];
}

__attribute__((noinline)) int outer(int one) { return inlined(one) + 1; }
__attribute__((noinline)) long by_value(Wide copy, int one) { return escape(&copy), copy.parts[4 + one]; }

__attribute__((noinline)) void dangle() {
  int gone = 1;
  kept = &gone;
}

__attribute__((noinline)) int scope() {
  {
    int brief = 2;
    kept = &brief;
  }
  return *kept;
}

__attribute__((noinline)) int variable_length(int one) {
  char bytes[one * 3];
  escape(bytes);
  return bytes[2 + one];
}

__attribute__((noinline)) int local_static(int one) {
  static int seen[3];
  escape(seen);
  return seen[2 + one];
}

__attribute__((noinline)) void bug(int which, int one) {
  kept = (int *)malloc(8);
  switch (which) {
  case 0: kept[1 + one] = 1; break;
  case 1: sink = kept[-one]; break;
  case 2: free(kept), sink = *kept; break;
  case 3: free(kept), free(kept); break;
  case 4: sink = frame(one); break;
  case 5: sink = outer(one); break;
  case 6: sink = by_value(Wide{}, one); break;
  case 7: dangle(), sink = *kept; break;
  case 8: sink = scope(); break;
  case 9: sink = variable_length(one); break;
  case 10: sink = read_at(table, 9 + one); break;
  case 11: escape(counts), sink = counts[4 + one]; break;
  case 12: sink = deep::greeting[5 + one]; break;
  case 13: sink = local_static(one); break;
  case 14: memset(kept, 0, 8 + one); break;
  case 15: delete[] kept; break;
  }
}

// With EARLY set, this reads a variable whose constructor is in another file.
int early = getenv("EARLY") ? configured : 0;

int main(int argc, char **argv) { bug(atoi(argv[1]), argc - 1); }
