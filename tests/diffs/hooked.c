// Functions for COMPART_PATCH_AT. The tests find the instructions with objdump, and strip the program.

#include <errno.h>
#include <unistd.h>

#include "cases.h"

static volatile int one = 1;
static struct {
  char greeting[8], secret[32];
} store = {"hello!!!", "the-secret"};
static volatile size_t claimed = 18;
long hits;

// It trusts the length, as Heartbleed did.
APART static const char* echo(void) {
  static char reply[64];
  const size_t length = claimed;
  memset(reply, 0, sizeof reply);
  if (getpid() < 0) return "";
  memcpy(reply, store.greeting, length % sizeof reply);
  return reply;
}

APART static long helper(long value) { return value + one; }

// Every kind of instruction and branch, with values in all kinds of register.
APART static long busy(long rounds) {
  long sum = 0;
  double fraction = 0.5;
  errno = EDOM;
  for (long round = 0; round < rounds; ++round) {
    switch (round % 7) {
      case 0: sum += helper(round); break;
      case 1: sum ^= 0x55;  // fall through
      case 2: sum *= 3; break;
      case 3: fraction = fraction * 1.5 + (double)sum; break;
      case 4: sum -= getppid() < 0; break;
      case 5: sum += fraction > 100; break;
      default: sum >>= 1;
    }
  }
  return sum + (long)fraction + errno;
}

APART static long guarded(long value) {
  const long first = helper(value) + (getpid() < 0), second = helper(first) + (getppid() < 0);
  return first * 1000 + second + (getuid() == 12345);
}

APART static long caller_of_guarded(void) {
  const long a = helper(10), b = helper(20) + (getpid() < 0), c = helper(30) + (getpid() < 0);
  return guarded(one) + a * b * c;
}

const char* ask(const char* question) {
  if (strcmp(question, "echo") == 0) return echo();
  ANSWER(busy, busy(30 * one));
  ANSWER(guarded, caller_of_guarded());
  ANSWER(hits, hits);
  return "unknown";
}
