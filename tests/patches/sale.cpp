#include <compart/patch.hpp>

#include "shop.hpp"

COMPART_PATCH(price_of, [](auto next, long count, const char* coupon) {
  return next(count, coupon) - (coupon[0] == 'a' ? tax_on(10) : 0);
});
