#include <zlib.h>

uLong checksum_in_library_constructor;

uLong checksum_in_linked_library(void) { return crc32(0, (const Bytef*)"123456789", 9); }

/* This runs before any constructor of the program. */
__attribute__((constructor)) static void call_early(void) {
  checksum_in_library_constructor = checksum_in_linked_library();
}
