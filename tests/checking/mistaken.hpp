#pragma once

#define CHOOSE(right, wrong) wrong
#include "sample.hpp"

// These hide a pointer in something else.
COMPART_STRUCT(sample, nested, label, (inner, value));
COMPART_WRAP(sample, first_of_label, (in(nested)), cannot_fail);
COMPART_WRAP(sample, first_at, (value), cannot_fail);

COMPART_LIBRARY(bare, "libbare.so");
