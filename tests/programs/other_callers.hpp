#pragma once

// Callers that know nothing of compart.

#include <zlib.h>

extern "C" {
uLong checksum_in_c();
gzFile open_in_c();
uLong checksum_in_linked_library();
extern uLong checksum_in_library_constructor;
}

uLong checksum_in_earlier_code();

// Its members have the names of zlib's functions.
struct checksummer {
  int compress = 0;
  [[nodiscard]] uLong crc32() const { return ::crc32(static_cast<uLong>(compress), nullptr, 0); }
};
