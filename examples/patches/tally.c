#include "tally.h"

#include <stdlib.h>

#if TALLY_VERSION == 1
struct tally {
  unsigned short sum; /* the flaw: it wraps round */
};
#else
struct tally {
  long long additions, sum;
};
#endif

const char* tally_version(void) { return TALLY_VERSION == 1 ? "1" : "2"; }
tally* tally_open(void) { return calloc(1, sizeof(tally)); }
void tally_close(tally* counted) { free(counted); }

long long tally_add(tally* counted, int amount) {
#if TALLY_VERSION == 1
  const int sum = counted->sum + amount;
  return counted->sum = (unsigned short)sum;
#else
  ++counted->additions;
  return counted->sum += amount;
#endif
}
