#include <zlib.h>

uLong adler32(uLong adler, const Bytef* buf, uInt len) { return buf != Z_NULL ? adler + len : 1; }
