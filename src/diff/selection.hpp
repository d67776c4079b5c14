#pragma once

#include "comparison.hpp"

namespace compart::diff {

struct change {
  const item *old, *next;
  bool has_only_moved = false;
};

// The functions that a patch replaces.
struct selection {
  std::vector<change> redirected;
  item_set retired;  // of the old build; their callers are all replaced, or they have none left
  bool is_partial = false;
  std::vector<std::string> warnings;

  // Null unless that function, of either build, is redirected.
  [[nodiscard]] const change* find(const item& function) const {
    const auto found = std::ranges::find_if(
        redirected, [&](const change& each) { return each.old == &function || each.next == &function; });
    return found != redirected.end() ? &*found : nullptr;
  }

  template <class... Args>
  void warn(fmt::format_string<const Args&...> format, const Args&... args) {
    warnings.push_back(fmt::vformat(detail::format_text(format), fmt::make_format_args(args...)));
  }
};

// These throw std::runtime_error.
selection select_changed(builds& both, comparison& compared);
selection select_named(const builds& both, const std::vector<std::string>& names);

}  // namespace compart::diff
