#pragma once

#include "build.hpp"

namespace compart::diff {

// Which item of the old build each item of the new one stands for. A compiler or a linker may have folded
// several functions into one on either side.
class pairing {
 public:
  pairing(const build& old, const build& next);

  // In the other build.
  [[nodiscard]] const item_set& partners_of(const item& one) const;
  // Null if it has none.
  [[nodiscard]] const item* partner_of(const item& one) const;
  [[nodiscard]] bool are_paired(const item& old, const item& next) const {
    return partners_of(next).contains(&old);
  }

  void separate(const item& old, const item& next);

 private:
  struct named {
    const item* owner;
    const build* in;
    std::string_view name;
    std::string file;
  };
  using key_maker = std::function<std::string(const named&)>;

  // Pairs those that are left and have the same key, unless that is empty. With `in_order` several may have
  // it.
  void pair_by(const key_maker& key_of, bool in_order);
  void pair_by_common_user();
  void pair(const item& old, const item& next);
  void drop_paired(const std::set<const named*>& paired);

  std::vector<named> old_names_, new_names_;
  std::map<const item*, item_set> partners_;
};

bool has_lambda(std::string_view name);
// Without the numbers that the compiler adds, which differ from build to build.
std::string stem_of(std::string_view name);
// The compiler made it for certain callers, with arguments of its own choice.
bool is_clone(const item& function);

}  // namespace compart::diff
