// Resolvers, function multiversioning, thread-local statics and a static that only assembly names.
#include <pthread.h>
#include <stdio.h>
static int plain(int x) { return x + 1; }
static void *choose(void) { return plain; }
int chosen(int) __attribute__((ifunc("choose")));
__attribute__((target_clones("avx2", "default"))) static int cloned(int x) { return x * 3; }
static _Thread_local int depth = 5;
_Thread_local long zeroed[4];
static void *elsewhere(void *unused) { depth += 100; zeroed[2] = 1; return 0; }
__attribute__((used)) static int secret = 77;
int main(int argc, char **argv) {
  pthread_t thread;
  pthread_create(&thread, 0, elsewhere, 0);
  pthread_join(thread, 0);
  int read;
  __asm__ volatile("incl secret(%%rip); movl secret(%%rip), %0" : "=r"(read) : : "memory", "cc");
  printf("%d %d %d %ld %d %d\n", chosen(argc), cloned(argc), depth, zeroed[2], read, secret);
}
