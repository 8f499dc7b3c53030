#define TERMS 10

int series(int terms);
int mean(int a, int b);
