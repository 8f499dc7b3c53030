// A small test with many callers must not swallow the large function that only it calls.
// gone: release
#include <stdio.h>
struct object { int references; struct object *child; };
volatile unsigned port[8];
#define STEP(n) port[(n) & 7] = port[object->references & 7] * (n);
#define STEPS(n) STEP(n) STEP(n + 1) STEP(n + 2) STEP(n + 3) STEP(n + 4) STEP(n + 5) STEP(n + 6) STEP(n + 7)
static void destroy(struct object *object);
static inline void release(struct object *object) {
  if (--object->references == 0) destroy(object);
}
__attribute__((noinline)) void clear(struct object *object) {
  if (object->child) release(object->child);
}
static void destroy(struct object *object) {
  STEPS(2) STEPS(10) STEPS(18) STEPS(26)
  clear(object);
  puts("destroyed");
}
__attribute__((noinline)) void drop_one(struct object *object) { release(object); }
__attribute__((noinline)) void drop_two(struct object *one, struct object *other) { release(one), release(other); }
int main(void) {
  struct object child = {2, 0}, parent = {2, &child};
  drop_one(&parent);
  drop_two(&parent, &child);
}
