#define _FILE_OFFSET_BITS 64 /* NOLINT(bugprone-reserved-identifier) */
#include <zlib.h>

uLong checksum_in_c(void) { return crc32(0, Z_NULL, 0); }
gzFile open_in_c(void) { return gzopen("", "rb"); }
