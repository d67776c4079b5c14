// With KEEPER, gives a program a key. Without, makes a zlib that is built with -finstrument-functions print
// it.

#include <string.h>
#include <unistd.h>

#ifdef KEEPER
#include <compart/safe.h>

char* key_of_test;

__attribute__((constructor)) static void keep_key(void) {
  key_of_test = (char*)compart_safe_alloc(16);
  memcpy(key_of_test, "the program's key", 16);
}
#else
extern char* key_of_test;

// NOLINTNEXTLINE(bugprone-reserved-identifier): the compiler's name
__attribute__((no_instrument_function, visibility("hidden"))) void __cyg_profile_func_enter(void* function,
                                                                                            void* caller) {
  static char copy[16];
  (void)function, (void)caller;
  if (copy[0] == 0 && write(STDERR_FILENO, memcpy(copy, key_of_test, 16), 16) < 0) _exit(1);
}
#endif
