// Answers a line with the nanoseconds that a call of a small function takes. FIXED changes one constant of
// it.

#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef FIXED
enum { step = 3 };
#else
enum { step = 1 };
#endif

static volatile long source = 1;

__attribute__((noinline)) static long callee(long sum) { return sum + step * source + 100; }

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

__attribute__((noinline)) static double nanoseconds_a_call(void) {
  enum { calls = 2000000 };
  const double start = seconds();
  long sum = 0;
  for (long each = 0; each < calls; ++each) sum = callee(sum);
  return sum != 0 ? (seconds() - start) * 1e9 / calls : 0;
}

int main(void) {
  for (char line[16]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin) != NULL;)
    strcmp(line, "pid\n") == 0 ? printf("%d\n", getpid()) : printf("%f\n", nanoseconds_a_call());
}
