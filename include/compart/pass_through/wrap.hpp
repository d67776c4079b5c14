#pragma once

// The macros of <compart/wrap.hpp>, which gate nothing. The vocabulary and the names that they declare are
// there, since a wrapper's own constants and functions use them.

#include <compart/platform/check.hpp>

#define COMPART_DETAIL_NOTHING struct compart_detail_nothing

#if defined(COMPART_DETAIL_STANDS_IN) && __cplusplus >= 202002L
#include <compart/describe/words.hpp>

namespace compart::words {
inline handle_notes notes_of(const void* /*handle*/) { return {}; }
}  // namespace compart::words

#define COMPART_DETAIL_DECLARE(library, type, name)  \
  namespace compart::words::library_##library {      \
    inline constexpr ::compart::detail::type name{}; \
  }                                                  \
  COMPART_DETAIL_NOTHING
#else
#define COMPART_DETAIL_DECLARE(...) COMPART_DETAIL_NOTHING
#endif

#define COMPART_LIBRARY(...) COMPART_DETAIL_NOTHING
#define COMPART_DETAIL_LIBRARY(...) COMPART_DETAIL_NOTHING
#define COMPART_HANDLE(library, name, ...) COMPART_DETAIL_DECLARE(library, record, name)
#define COMPART_HANDLE_WITH_FIELDS COMPART_HANDLE
#define COMPART_STRUCT COMPART_HANDLE
#define COMPART_STATE COMPART_HANDLE
#define COMPART_CALLBACK(library, name, ...) COMPART_DETAIL_DECLARE(library, signature, name)
#define COMPART_CASE COMPART_CALLBACK
#define COMPART_WRAP(...) COMPART_DETAIL_NOTHING
#define COMPART_WRAP_VARIADIC(...) COMPART_DETAIL_NOTHING
