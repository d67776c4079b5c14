#pragma once

#include <compart/platform/check.hpp>

#ifdef COMPART_DETAIL_PROTECTS
namespace compart {

/// One library's own settings. Where it has none, it has the process's.
struct library_settings {
  const char* name = nullptr;          ///< as in COMPART_LIBRARY, for example "zlib"
  const char* backend = nullptr;       ///< COMPART_ZLIB_BACKEND
  const char* on_violation = nullptr;  ///< COMPART_ZLIB_ON_VIOLATION
};

/// Settings made in code. Each takes the same text as its environment variable, which overrides it.
struct settings {
  const char* backend = nullptr;        ///< COMPART_BACKEND
  const char* access = nullptr;         ///< COMPART_ACCESS
  const char* on_violation = nullptr;   ///< COMPART_ON_VIOLATION
  const char* allow_ungated = nullptr;  ///< COMPART_ALLOW_UNGATED
  const char* time_limit = nullptr;     ///< COMPART_TIME_LIMIT
  const char* memory_limit = nullptr;   ///< COMPART_MEMORY_LIMIT
  bool forbid_weakening = false;        ///< refuse to start if the environment asks for less protection
  library_settings libraries[16] = {};
};

}  // namespace compart

// Constant data, because compart starts before any other constructor.
extern "C" [[gnu::weak, gnu::visibility("hidden")]] const compart::settings compart_settings;

/// At namespace scope, in one file: COMPART_SETTINGS(.backend = "pkey", .forbid_weakening = true);
#define COMPART_SETTINGS(...) \
  extern "C" constinit const compart::settings compart_settings { __VA_ARGS__ }
#else
#define COMPART_SETTINGS(...) struct compart_detail_nothing
#endif
