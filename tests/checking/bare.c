#include "sample.h"

int bare_answer(void) { return 42; }
