// Functions that are running while they are replaced. FIRST and SECOND are two separate fixes.

#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "cases.h"

static volatile int one = 1;
static atomic_int is_waiting, may_go_on;
static atomic_long last_tick;

// Each build of the caller is right only with its own callee.
APART static long length(void) { return one * EITHER(3, 3000); }
APART static long in_metres(int waits) {
  for (is_waiting = waits; waits && !may_go_on;) usleep(1000);
  return length() / EITHER(1, 1000);
}

// Unchanged code calls these in turn, and never finds the second older than the first.
APART static long early(void) { return one * EITHER(1, 2); }
APART static long late(void) { return one * EITHER(10, 20); }
APART static long in_turn(void) {
  const long first = early();
  return first + late();
}

APART static long tick(void) { return one * EITHER(1, 2); }
APART static long event_loop(void) {
  while (one) {
    last_tick = tick() + EITHER(0, 100);
    usleep(1000);
  }
  return 0;
}

// gcc keeps the caller's values in registers that the old callee leaves alone.
APART int scaled(int value, int b, int c, int d, int e, int f, int on_stack) {
  return value * on_stack + (b ^ c ^ d ^ e ^ f);
}
APART static int leaf(int value) { return value * INT_MAX; }
APART static long crowded(long seed) {
  long a = seed + one, b = seed * one + 2, c = seed - one, d = seed ^ one, e = seed | one, f = 7 * seed * one,
       g = 9L * one, h = 11L * one, i = 13L * one, j = 17L * one;
  const double k = 0.5 * one, l = 1.5 * one;
  const long got = leaf((int)seed) + (long)scaled((int)seed, one, 2, 3, 4, 5, 6 * one);
  return got + a * b + c * d + e * f + g * h + i * j + (long)(k * l * (double)(got & 0xFF));
}

#if defined(FIRST) || defined(SECOND)
static long seen;
#endif
APART static long first(void) {
#if defined(FIRST) || defined(SECOND)
  return ++seen;
#else
  return one - 1;
#endif
}
APART static long second(void) {
#if defined(SECOND) || defined(SECOND_ALONE)
  return one * 22;
#else
  return one * 11;
#endif
}

APART static long second_and_stay(void) {
  // Through a pointer, so that this stays the same when the callee's registers change.
  long (*volatile const callee)(void) = second;
  for (int turn = 0; turn < 1000; ++turn) callee();
  return pause();
}

static long wait_to_go_on(void) {
  for (is_waiting = 1; !may_go_on;) usleep(1000);
  return 0;
}
static void wait_in_handler(int number) { (void)number, wait_to_go_on(); }

// Each comes back into its first five bytes, which is what a jump usually takes.
#define FIVE_BYTES_ON "nop; nop; nop; mov $" EITHER("1", "2") ",%eax;"
__attribute__((naked)) APART static long trapping(void) { __asm__("nop; int3;" FIVE_BYTES_ON "ret"); }
__attribute__((naked)) APART static long calling(__attribute__((unused)) long (*callee)(void)) {
  __asm__("push %rbx; call *%rdi;" FIVE_BYTES_ON "pop %rbx; ret");
}

static long keep_address(void) {
  volatile const long kept[] = {(long)trapping + 1, 0, 0};
  return wait_to_go_on() + kept[2] + 1;
}

const char* ask(const char* question) {
  ANSWER(metres, in_metres(0));
  ANSWER(slow_metres, in_metres(1));
  ANSWER(is_waiting, is_waiting);
  ANSWER(go_on, may_go_on = 1);
  ANSWER(in_turn, in_turn());
  ANSWER(loop, event_loop());
  ANSWER(last_tick, last_tick);
  ANSWER(crowded, crowded(one));
  ANSWER(overflow, crowded(one + 1));
  ANSWER(first, first());
  ANSWER(second, second());
  ANSWER(second_and_stay, second_and_stay());
  ANSWER(in_handler, (signal(SIGTRAP, wait_in_handler), trapping()));
  ANSWER(in_call, calling(wait_to_go_on));
  ANSWER(keep_address, keep_address());
  return "unknown";
}
