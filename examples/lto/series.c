#include "series.h"

int term(int n) { return n * n; }

int series(int terms) {
  int sum = 0;
  for (int n = 1; n <= terms; n++)
    sum += term(n);
  return sum;
}

int mean(int a, int b) { return (a + b) / 2; }
