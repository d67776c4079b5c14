#pragma once

#include <compart/patchable.hpp>

long price_of(long count, const char* coupon);
COMPART_PATCHABLE(price_of, (value)(c_string), fails_with(-1));

long tax_on(long amount);
COMPART_PATCHABLE(tax_on, (value), cannot_fail);
