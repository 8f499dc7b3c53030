#include <stdio.h>

#include "series.h"

int main(void) {
  printf("%d\n", series(TERMS));
  return 0;
}
