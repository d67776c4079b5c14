#pragma once

#include <compart/describe/signature.hpp>
#include <compart/fault/unwinding.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Needs the key open.
inline level& take_level(const call_site& site) {
  level& outer = innermost_level();
  level* inner = outer.inner.load(std::memory_order_relaxed);
  level& taken = inner != nullptr ? *inner : make_inner_level(outer, site);
  push_level(taken, site);
  return taken;
}

// Takes the next level for one call, and gives it back however the call is left.
class call_scope {
 public:
  explicit call_scope(const call_site& site) : frame_{take_level(site)}, guard_{frame_} {}

  [[nodiscard]] level& frame() const { return frame_; }

  result_words returning(result_words result) {
    guard_.dismiss();
    pop_level(frame_);
    return result;
  }

 private:
  level& frame_;
  call_guard guard_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
