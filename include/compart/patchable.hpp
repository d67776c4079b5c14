#pragma once

#include <compart/platform/check.hpp>

#ifdef COMPART_DETAIL_PROTECTS
#include <boost/preprocessor/repetition/enum_params.hpp>

#include <compart/wrap.hpp>

// The application's own functions in a table, with no lock. docs/repairing.md explains it.

COMPART_LIBRARY(application, nullptr);

/// The name under which a patchable function's own code is defined, in one file.
#define COMPART_BODY(function) compart_own_##function

/// Follows the declaration of a function in the global namespace, and describes it as COMPART_WRAP does.
#define COMPART_PATCHABLE(function, parameters, outcome) \
  COMPART_DETAIL_PATCHABLE(function, parameters, outcome, COMPART_DETAIL_ARITY(parameters))

// The body is weak, since a patch file has none.
#define COMPART_DETAIL_PATCHABLE(name, parameters, outcome, count)                                     \
  [[gnu::weak]] decltype(::name) COMPART_BODY(name);                                                   \
  COMPART_DETAIL_FIND(application, name, count)                                                        \
  using compart_##name##_type = decltype(::name);                                                      \
  COMPART_DETAIL_GATE(application, name, parameters, outcome, COMPART_DETAIL_FIXED, count,             \
                      &::COMPART_BODY(name))                                                           \
  inline COMPART_DETAIL_RESULT(name) name(BOOST_PP_ENUM(count, COMPART_DETAIL_PARAMETER, name)) {      \
    return ::compart::words::library_application::compart_gate_##name(BOOST_PP_ENUM_PARAMS(count, a)); \
  }                                                                                                    \
  COMPART_DETAIL_LOOKUP(application, name)

#else
#include <compart/wrap.hpp>

#define COMPART_BODY(function) function
#define COMPART_PATCHABLE(...) COMPART_DETAIL_NOTHING
#endif
