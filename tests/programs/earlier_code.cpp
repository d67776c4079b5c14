#include "other_callers.hpp"

uLong checksum_in_earlier_code() { return checksummer{}.crc32(); }
