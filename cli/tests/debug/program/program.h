#ifdef __cplusplus
extern "C" {
#endif

struct span {
  int low, high;
};

void observe(long value);
int width(struct span *span);
int area(int side);
int relay(int value);

#ifdef __cplusplus
}
#endif
