#pragma once

/* Defines COMPART_DETAIL_PLAIN where compart protects nothing. It does so after an error too, so that the
   error is the only one. */

#include <stdint.h> /* for __GLIBC__ */

/* True unless it is 0, even if it is empty. */
#if defined(COMPART_PASS_THROUGH) && 0 - COMPART_PASS_THROUGH - 1 != -1
#define COMPART_DETAIL_PLAIN
#elif !defined(__linux__) || !defined(__x86_64__) || !defined(__LP64__) || \
    __GLIBC__ * 1000 + __GLIBC_MINOR__ < 2034
#error \
    "compart needs Linux on x86-64 with glibc 2.34. Define COMPART_PASS_THROUGH to build with no protection."
#define COMPART_DETAIL_PLAIN
#endif
