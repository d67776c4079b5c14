// A plug-in that uses the library.

#include <stdint.h>

int pry(uintptr_t before);
int through_plugin(uintptr_t before);
int through_kept_address(uintptr_t before);

int through_plugin(uintptr_t before) { return pry(before); }

static int (*volatile kept)(uintptr_t);
__attribute__((constructor)) static void keep_address(void) { kept = pry; }
int through_kept_address(uintptr_t before) { return kept(before); }
