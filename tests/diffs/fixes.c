// What compilers make of ordinary fixes.

#include <stdlib.h>
#include <unistd.h>

#include "cases.h"

long other_count(void);

static volatile int one = 1, three = 3;

// namesakes.c has a `count` and a `step` too.
static long count;
APART static long step(void) { return count += EITHER(1, 10); }

#ifdef FIXED
// It takes the number that gcc gave the next one.
APART static long added(void) {
  static long calls = 500;
  return ++calls;
}
#endif
APART static long first_counter(void) {
  static long calls;
  return ++calls + EITHER(0, 0 * added());
}
APART static long second_counter(void) {
  static long calls;
  return (calls += 2) + EITHER(0, 1000);
}

static inline __attribute__((always_inline)) int limit(int value) { return value > EITHER(9, 2) ? 2 : value; }
APART static int inlined_here(int value) { return limit(value) * 5; }
APART static int inlined_there(int value) { return limit(value) + 70; }

APART static long switched(int value) {
  switch (value) {
    case 0: return step();
    case 1: return getpid() < 0;
    case EITHER(2, 3): return 200 + inlined_here(one);
    case EITHER(3, 2): return 300 + inlined_there(one);
    case 4: return first_counter();
    case 5: return getppid() < 0;
    default: return -1;
  }
}

APART static int labelled(int value) {
  static const void* const places[] = {&&zero, &&other};
  goto* places[value];
zero:
  return getpid();
other:
  return EITHER(11, 12 + (getppid() < 0));
}

APART static int unlikely(int value) {
  if (__builtin_expect(value == 3, 0)) {
    (void)fputs("", stdout);
    if (getpid() < 0) abort();
    return EITHER(-1, -2);
  }
  return value;
}

APART static long text(void) { return (long)strtoul(one ? EITHER("123", "456") : "0", NULL, 10); }
// clang makes a table of their distances.
APART static const char* verdict(int value) {
  switch (value) {
    case 0: return "none";
    case 1: return "wait";
    case 2: return "retry";
    case 3: return EITHER("deny", "pass");
    default: return "?";
  }
}

APART static long fraction(void) { return (long)(three * EITHER(1.5, 2.5)); }

static const short squares[] = {0, 1, 4, EITHER(8, 9), 16, 25, 36, 49};
APART static long square(int value) { return squares[value] + 0L; }

// A pointer that the old code has stored still equals the new code's.
static int callback(int value) { return value + EITHER(one, three); }
static const char* const literal = "a literal";
static int (*volatile stored)(int);
static const char* volatile stored_text;
APART static long compared(void) {
  if (stored == NULL) stored = callback, stored_text = literal;
  return (stored == callback) + (stored_text == literal) + stored(EITHER(100, 200));
}

// Its end is where the new variable starts.
static int numbers[16] = {1, 2, 3, [15] = 4};
#ifdef FIXED
static int neighbour[16] = {1000};
#endif
static int later[16] = {70};
APART static long summed(void) {
  long sum = 0;
  numbers[three] = later[one] = 5;
  for (const volatile int* each = numbers; each != numbers + 16; ++each) sum += *each;
  return sum + EITHER(0, (neighbour[one] = 1) + neighbour[three / 4]) + later[one - 1];
}

APART static int tiny(void) { return EITHER(0, three); }
APART static int reshaped(EITHER(int value, long value)) { return (int)(value >> one); }
APART static int twin(int value) { return value * 7 + three; }
APART static int other_twin(int value) { return value * EITHER(7, 8) + three; }

// The old build imports neither this function nor this variable.
APART static long imported(void) { return EITHER(0, strtol("77", NULL, three + 5) + opterr); }

static __thread long per_thread = 5;
APART static long in_thread(void) { return ++per_thread + EITHER(0, 100); }
APART static long large(void) { return three + EITHER(4210000, 4220000); }

const char* ask(const char* question) {
  ANSWER(step, step());
  ANSWER(other_count, other_count());
  ANSWER(first_counter, first_counter());
  ANSWER(second_counter, second_counter());
  ANSWER(in_thread, in_thread());
  ANSWER(inlined, inlined_here(three) + inlined_there(three));
  ANSWER(switched, switched(three));
  ANSWER(labelled, labelled(one));
  ANSWER(unlikely, unlikely(three));
  ANSWER(text, text());
  ANSWER(verdict, verdict(three)[0] + verdict(one)[0]);
  ANSWER(fraction, fraction());
  ANSWER(square, square(three));
  ANSWER(compared, compared());
  ANSWER(summed, summed());
  ANSWER(tiny, tiny());
  ANSWER(reshaped, reshaped(EITHER(64, 1L << 20) * one));
  ANSWER(twins, twin(three) * 100 + other_twin(three));
  ANSWER(imported, imported());
  ANSWER(large, large());
  return "unknown";
}
