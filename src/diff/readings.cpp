#include "readings.hpp"

namespace compart::diff {
namespace {

bool is_scalar(const studied_build& in, const item& data) {
  const std::string type = in.debug.type_of_variable(data.range.begin);
  return data.symbol_name().starts_with("_ZGV") || data.symbol_name() == "_IO_stdin_used" ||
         type.starts_with("an integer") || type.starts_with("a float") || type.starts_with("a pointer");
}

bool may_be_end(const item& user, const reference& made, const address_use& use, const item& array) {
  if (made.is_for != reference::use::address || use.is_followed || use.is_first_argument) return false;
  // A loop over one field of each element ends as far past the array as it started into it.
  if (made.target != array.range.end()) {
    return array.range.contains(made.target - array.range.size) && !use.escapes &&
           count_references(user, [&](word each) { return each == made.target - array.range.size; }) != 0;
  }
  return array.range.size > 1;
}

bool may_be_before(const reference& made, const address_use& use, const item* within, const item& array) {
  const word reach = made.is_for == reference::use::indexed ? 256 * std::max(made.size, 1U) : 64;
  const bool starts_array =
      within != nullptr && within->range.begin == made.target && within->range.size > sizeof(word);
  return use.is_followed && !starts_array && array.range.size > sizeof(word) &&
         array.range.begin - made.target <= reach;
}

}  // namespace

std::size_t count_references(const item& user, const std::function<bool(word)>& is_wanted) {
  return static_cast<std::size_t>(std::ranges::count_if(user.references, [&](const reference& each) {
    return each.takes_address() && is_wanted(each.target);
  }));
}

std::vector<reading> other_readings(const studied_build& in, const item& user, const reference& made) {
  const item* within = in.target_of(user, made);
  if (!made.takes_address() || made.symbol() != nullptr || (within != nullptr && within->is_code()))
    return {};
  const item *before = in.data_before(made.target), *after = in.data_after(made.target);
  const address_use use = in.flow.use_of(user, made);
  std::vector<reading> found;
  if (before != nullptr && !is_scalar(in, *before) && may_be_end(user, made, use, *before))
    found.push_back({before, made.target - before->range.begin});
  const bool is_jump_table =
      within != nullptr && within->is == item::kind::anonymous && !within->references.empty();
  if (after != nullptr && !is_jump_table && may_be_before(made, use, within, *after))
    found.push_back({after, made.target - after->range.begin});
  return found;
}

}  // namespace compart::diff
