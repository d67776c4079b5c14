#pragma once

// Every public header starts here. With COMPART_DETAIL_PROTECTS it has the real thing, and with
// COMPART_DETAIL_STANDS_IN the same names and no protection. Before C++17 only those of <compart/safe.h> are
// left.

#include <compart/platform/check.h>

#if defined(COMPART_DETAIL_PLAIN) || defined(COMPART_DETAIL_PROBE)
// The build's probe wants only a wrapper's verdict on its library.
#elif defined(__cplusplus) && __cplusplus >= 202002L
#define COMPART_DETAIL_PROTECTS
#else
#error \
    "This compart header needs -std=c++20. For C or older C++, use compart_protect and <compart/safe.h> (docs/building.md)."
#define COMPART_DETAIL_PLAIN
#endif

#if defined(COMPART_DETAIL_PLAIN) && defined(__cplusplus) && __cplusplus >= 201703L
#define COMPART_DETAIL_STANDS_IN
#endif
#if defined(COMPART_DETAIL_PROTECTS) || defined(COMPART_DETAIL_STANDS_IN)
#define COMPART_DETAIL_HAS_CXX_NAMES
#endif
