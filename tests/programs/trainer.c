#include <zdict.h>

unsigned trainer_failed(size_t result) { return ZDICT_isError(result); }
