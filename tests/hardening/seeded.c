#include "seeded.h"

#include <limits.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef TWIST
#define TWIST 0
#endif

// NOLINTBEGIN(clang-analyzer-*): the bugs are the point
#define BUG __attribute__((noinline)) static int

enum { size = 20 };
static volatile char global[size], neighbour[size];
static volatile int sink;

BUG heap(int is_bad) {
  volatile char* block = malloc(size);
  block[size - 1 + is_bad] = 1;
  free((void*)block);
  return 0;
}

BUG stack(int is_bad) {
  volatile char local[size];
  local[size - 1] = 0;
  sink = (unsigned char)local[size - 1 + is_bad];
  return 0;
}

BUG in_global(int is_bad) {
  global[size - 1 + is_bad] = neighbour[0];
  return 0;
}

BUG callee(volatile char* buffer, int index) { return buffer[index] = 0; }

BUG caller(int is_bad) {
  char local[size];
  return callee(local, size - 1 + is_bad);
}

BUG after_free(int is_bad) {
  volatile char* volatile block = calloc(size, 1);
  if (is_bad) free((void*)block);
  sink = (unsigned char)block[size / 2];
  if (!is_bad) free((void*)block);
  return 0;
}

BUG uninitialised(int is_bad) {
  volatile int* block = malloc(sizeof(int));
  if (!is_bad) *block = 0;
  if (*block == 42) sink = getpid();
  free((void*)block);
  return 0;
}

BUG overflow(int is_bad) {
  volatile int largest = INT_MAX;
  sink = largest + is_bad;
  return 0;
}

BUG shift(int is_bad) {
  sink = (int)(1U << (31 + is_bad));
  return 0;
}
// NOLINTEND(clang-analyzer-*)

// No bug. UBSan puts a report after the jump, and a variant that cut the branch to it would not jump.
static int after_jump(int is_bad) {
  jmp_buf back;
  if (setjmp(back) != 0) return 0;
  if (!is_bad) longjmp(back, 1);
  return 1;
}

int seeded_bug(const char* name, int is_bad) {
  static const struct {
    const char* name;
    int (*run)(int);
  } bugs[] = {{"heap", heap},
              {"stack", stack},
              {"global", in_global},
              {"callee", caller},
              {"freed", after_free},
              {"overflow", overflow},
              {"uninitialised", uninitialised},
              {"shift", shift},
              {"jump", after_jump}};
  for (size_t index = 0; index < sizeof bugs / sizeof *bugs; ++index) {
    if (strcmp(bugs[index].name, name) == 0) return bugs[index].run(is_bad);
  }
  abort();
}

int seeded_peek(unsigned long address) { return *(const char*)address; }

int seeded_work(int rounds) {
  static volatile int table[256];
  for (int round = 0; round < rounds; ++round)
    table[round & 255] = (table[(round + 7) & 255] + (table[(round + 99) & 255] << (round & 3)) + 1) & 0xFFFF;
  return 0;
}

int seeded_answer(const char* how, char* output, seeded_visitor visit, void* user, int file) {
#define TWISTS(name) (TWIST && strcmp(how, name) == 0)
  memcpy(output, TWISTS("output") ? "outpat" : "output", 7);
  visit(user, TWISTS("text") ? "test" : "text", TWISTS("number") ? 2 : 1);
  if (TWISTS("callback")) visit(user, "text", 1);
  if (write(file, TWISTS("file") ? "onze" : "once", 4) != 4) return -2;
  return TWISTS("result") ? 1 : 0;
}

struct seeded_sum {
  char padding[8 + 64 * TWIST];
  int total;
};

seeded_sum* seeded_open(void) { return calloc(1, sizeof(seeded_sum)); }

// The twisted build is slow to get 13 wrong.
int seeded_add(seeded_sum* sum, int number) {
  if (TWIST && number == 13) return usleep(200000);
  return sum->total += number;
}

#ifndef LACKS_CLOSE
int seeded_close(seeded_sum* sum) {
  free(sum);
  return 0;
}
#endif
