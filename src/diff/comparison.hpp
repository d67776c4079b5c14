#pragma once

#include "readings.hpp"

namespace compart::diff {

// Which pairs of items differ. Code and data are compared with each reference replaced by what it leads to: a
// function or a variable by its pair, and a constant by its content too.
class comparison {
 public:
  explicit comparison(const builds& both) : both_{both} { update(); }

  // After pairs have been separated.
  void update();

  [[nodiscard]] bool differ(const item& old, const item& next) const {
    return differing_.contains({&old, &next});
  }
  // Of an item of either build: it has no partner, or differs from one.
  [[nodiscard]] bool is_changed(const item& one) const;
  // Nothing differs but numbers that have moved with the lines of the source, as __LINE__ does.
  [[nodiscard]] bool has_only_moved(const item& old, const item& next) const {
    return same_code(old, next, true);
  }

 private:
  void compare_with_partners(const item& next);
  [[nodiscard]] bool same_code(const item& old, const item& next, bool ignores_lines) const;
  [[nodiscard]] bool same_instruction(const item& old, const item& next, std::size_t position,
                                      bool ignores_lines) const;
  [[nodiscard]] bool same_data(const item& old, const item& next, std::size_t size) const;
  [[nodiscard]] bool same_reference(const item& old_user, const reference& old, const item& user,
                                    const reference& next) const;
  [[nodiscard]] bool same_place(const reading& old, const reading& next, std::size_t size) const;
  [[nodiscard]] bool may_index_changed_table(const item& user, const reference& made) const;

  const builds& both_;
  std::set<std::pair<const item*, const item*>> differing_;
  mutable std::set<std::pair<const item*, const item*>> being_compared_;
  bool has_changed_constants_ = false;
};

}  // namespace compart::diff
