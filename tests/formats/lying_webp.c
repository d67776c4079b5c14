// Takes the place of a function in a copy of libwebp, to lead the next call past the program's pixels.

#include <webp/encode.h>

#include "lies.h"

void WebPCleanupTransparentArea(WebPPicture* picture) {
  if (picture->extra_info_type == adds_row) ++picture->height;
  if (picture->extra_info_type == spreads_rows) ++picture->argb_stride;
}
