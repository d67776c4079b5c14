#pragma once

// The words for memory that the application and a library both go on using. docs/vocabulary.md explains them.

#include <compart/platform/check.hpp>

#ifdef COMPART_DETAIL_PROTECTS
#include <compart/gate/method.hpp>
#include <compart/marshal/twins.hpp>
#include <compart/wrap.hpp>

#pragma GCC visibility push(hidden)
namespace compart::words {

constexpr detail::shape synced(detail::shape what) {
  return what.with(&detail::shape::is_synced, true).with(&detail::shape::makes_twins, &detail::twins::make);
}

constexpr detail::shape method(const detail::signature& type) {
  return callback(type).with(&detail::shape::calls_method, &detail::call_method);
}

}  // namespace compart::words
#pragma GCC visibility pop

#else
#include <compart/wrap.hpp>

#if defined(COMPART_DETAIL_STANDS_IN) && __cplusplus >= 202002L
namespace compart::words {
constexpr detail::shape synced(detail::shape what) { return what; }
constexpr detail::shape method(const detail::signature& type) { return callback(type); }
}  // namespace compart::words
#endif
#endif
