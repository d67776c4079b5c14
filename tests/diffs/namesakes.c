#include "cases.h"

static long count = 7000;
APART static long step(void) { return count += EITHER(1, 2); }

long other_count(void) { return step(); }
