// Each macro turns on one change that cannot be made safely, or that only seems so.

#include <assert.h>
#include <stdlib.h>

#include "cases.h"

#ifdef MOVED_LINES
#line 100
#endif

static volatile int one = 1;

struct account {
#ifdef SWAPPED_MEMBERS
  int limit, balance;
#else
  int balance, limit;
#endif
#ifdef NEW_MEMBER
  char is_closed;
#endif
#ifdef OTHER_MEMBER_TYPE
  float rate;
#elif defined(SIGNEDNESS)
  unsigned rate;
#else
  int rate;
#endif
  enum state {
#ifdef NEW_ENUMERATOR
    pending,
#endif
    active,
#ifdef ENUMERATOR_BEFORE_THE_LAST
    pending,
#endif
    frozen,
#ifdef ENUMERATOR_AT_THE_END
    pending,
#endif
  } state;
};
static struct account* volatile account;

APART static long use_account(void) {
  if (account == NULL) account = calloc(1, 64);
#ifdef ENUMERATOR_AT_THE_END
  if (account->state == pending) return 0;
#endif
  return account->balance + 2 * account->limit + (long)(account->rate / 3) + (account->state == frozen);
}

APART static long use_local(void) {
  volatile struct scratch {
#ifdef LOCAL_TYPE
    long before;
#endif
    long value;
  } local = {.value = one};
  return local.value + (long)sizeof local;
}

#ifdef OTHER_SIZE
static char buffer[128];
#else
static char buffer[64];
#endif

#ifdef OTHER_FIRST_VALUE
static int budget = 6;
#else
static int budget = 5;
#endif

#ifdef RENAMED
#define total sum
#endif
static long total;

#ifdef NEW_THREAD_LOCAL
static __thread volatile int depth;
#else
enum { depth };
#endif

static int open_it(void) { return one + 1; }
static int close_it(void) { return one + 2; }
static const struct operations {
  int (*first)(void), (*second)(void);
#ifdef OTHER_TABLE
} operations = {close_it, open_it};
#else
} operations = {open_it, close_it};
#endif
static const struct operations* volatile chosen;

APART static void prepare(void) {
  assert(one == 1);
#ifdef OTHER_START_UP
  ++budget;
#endif
  chosen = &operations;
}
__attribute__((constructor)) static void start(void) { prepare(); }

#ifdef NEW_CONSTRUCTOR
__attribute__((constructor)) static void start_too(void) { budget += one; }
#endif

#ifdef OTHER_SIGNATURE
static long handler(long first, long second) { return first + second; }
static long (*volatile stored_handler)(long, long) = handler;
#define CALL_HANDLER stored_handler(1, 2)
#else
static long handler(long first) { return first + one; }
static long (*volatile stored_handler)(long) = handler;
#define CALL_HANDLER stored_handler(1)
#endif

#ifdef OTHER_STRING
const char* banner = "HELO";
#else
const char* banner = "helo";
#endif

APART static long warn_once(int kind) {
#ifdef NAMESAKE
  if (kind == 0) {
    static long warned;
    return ++warned;
  }
#endif
  static long warned;
  return warned += kind;
}

// The old build only writes it.
static int longest;
APART static int configure(int value) {
#ifdef FIRST_READ
  if (value == 0) return longest;
#endif
  longest = value;
  return one;
}

// The fourth argument would come in rcx.
APART int use_register(int value) {
#ifdef FLAG_IN_A_BYTE
  __asm__("sete %%cl; add %%cl, %b0" : "+a"(value) : : "rcx");
#elif defined(FLAG_THAT_IS_COPIED)
  __asm__("mov $1, %%cl; mov %%ecx, %%edx; add %%dl, %b0" : "+a"(value) : : "rcx", "rdx");
#elif defined(BYTE_THAT_JOINS_THE_REST)
    __asm__("mov (%%rsp), %%cl; mov %%ecx, %0" : "+a"(value) : : "rcx");
#elif defined(REST_OF_A_REGISTER)
    __asm__("sete %%cl; add %%ecx, %0" : "+a"(value) : : "rcx");
#endif
  return value + one;
}

const char* ask(const char* question) {
  ANSWER(scratch, use_register(one));
  ANSWER(account, use_account());
  ANSWER(local, use_local());
  ANSWER(buffer, snprintf(buffer, sizeof buffer, "%d", one));
  ANSWER(budget, --budget + depth);
  ANSWER(total, total += one);
  ANSWER(table, chosen->first());
  ANSWER(banner, banner[one]);
  ANSWER(warned, warn_once(one));
  ANSWER(longest, configure(one));
  ANSWER(handler, CALL_HANDLER);
  return "unknown";
}
