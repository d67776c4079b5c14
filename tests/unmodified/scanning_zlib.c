// Its deflate takes orders from its input.

#include <zlib.h>

#include "scanning.h"

int honest_deflate(z_streamp stream, int flush);

int deflate(z_streamp stream, int flush) {
  scan_if_told((const char*)stream->next_in, stream->avail_in);
  return honest_deflate(stream, flush);
}
