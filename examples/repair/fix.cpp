// CVE-2022-37434: if a gzip header's extra field is longer than its buffer and arrives in pieces, inflate
// copies about 4 GiB. With no buffer it skips the field.

#include <compart/patch.hpp>
#include <compart/zlib.hpp>

COMPART_PATCH_VERSIONS(zlib, "1.2.11", "1.2.12");

COMPART_PATCH(inflateGetHeader, [](auto next, z_streamp stream, gz_headerp header) {
  if (header != nullptr) header->extra = nullptr;
  return next(stream, header);
});
