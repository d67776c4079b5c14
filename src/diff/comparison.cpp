#include "comparison.hpp"

namespace compart::diff {
namespace {

using kind = item::kind;

// With zeros for the references, and none at its end.
std::string masked(const elf_input& file, address_range range, std::span<const reference> references) {
  std::string bytes{file.bytes(range)};
  for (const reference& each : references) {
    for (word offset = each.place - range.begin;
         offset < std::min(each.place - range.begin + each.width(), bytes.size()); ++offset)
      bytes[offset] = 0;
  }
  bytes.erase(bytes.find_last_not_of('\0') + 1);
  return bytes;
}

std::span<const reference> references_within(const item& data, std::size_t size) {
  return {data.references.begin(), std::ranges::find_if(data.references, [&](const reference& each) {
            return each.place - data.range.begin >= size;
          })};
}

reading plain_reading(const build& in, const item& user, const reference& made) {
  const item* found = in.target_of(user, made);
  return {found, found != nullptr ? made.target - found->range.begin : 0};
}

// What the compiler links into every file, and what differs only with the places of sections or a lambda's
// number.
bool is_boilerplate(const item& one) {
  return !one.symbols.empty() &&
         (one.symbols.front()->file == "crtstuff.c" || one.symbol_name() == "__dso_handle" ||
          one.symbol_name().starts_with("_ZTS"));
}

// A line's number is the last four bytes of the instruction that loads it. The compiler may count that
// instruction to another line than the call that it is for.
bool differ_by_lines(const builds& both, std::span<const instruction> old,
                     std::span<const instruction> next) {
  constexpr std::size_t size = sizeof(std::int32_t), most_until_call = 8;
  if (old[0].length != next[0].length || old[0].length <= size || old[0].reference_count != 0 ||
      both.old.file.bytes({old[0].address, old[0].length - size}) !=
          both.next.file.bytes({next[0].address, next[0].length - size}))
    return false;
  const auto number_in = [](const build& in, const instruction& one) {
    return std::int64_t{static_cast<std::int32_t>(in.file.word_at(one.address + one.length - size))};
  };
  const std::int64_t number = number_in(both.next, next[0]), shift = number - number_in(both.old, old[0]);
  for (std::size_t index = 0; index < std::min(old.size(), most_until_call); ++index) {
    const std::int64_t line = both.next.debug.line_at(next[index].address);
    if (line != 0 && std::abs(number - line) <= 20 &&
        shift == line - both.old.debug.line_at(old[index].address))
      return true;
  }
  return false;
}

}  // namespace

void comparison::update() {
  // A changed constant changes those that point to it, and then the code that uses them.
  for (std::size_t known = SIZE_MAX; known != differing_.size();) {
    known = differing_.size();
    for (const item& next : both_.next.items) {
      if (next.is == kind::constant || next.is == kind::variable) compare_with_partners(next);
    }
  }
  for (const item& next : both_.next.items) {
    if (next.is == kind::function) compare_with_partners(next);
  }
}

void comparison::compare_with_partners(const item& next) {
  for (const item* old : both_.pairs.partners_of(next)) {
    if (differ(*old, next) || is_boilerplate(next)) continue;
    if (next.is == kind::function ? same_code(*old, next, false)
                                  : old->range.size == next.range.size && same_data(*old, next, SIZE_MAX))
      continue;
    differing_.emplace(old, &next);
    has_changed_constants_ |= next.is == kind::constant;
  }
}

bool comparison::is_changed(const item& one) const {
  const item_set& partners = both_.pairs.partners_of(one);
  return partners.empty() || std::ranges::any_of(partners, [&](const item* each) {
           return differ(*each, one) || differ(one, *each);
         });
}

bool comparison::same_code(const item& old, const item& next, bool ignores_lines) const {
  if (old.code.size() != next.code.size() || old.handlers != next.handlers) return false;
  for (std::size_t position = 0; position < old.code.size(); ++position) {
    if (!same_instruction(old, next, position, ignores_lines)) return false;
  }
  const auto for_unwinding = [](const item& function) {
    const auto is_for_unwinding = [](const reference& each) {
      return each.is_for == reference::use::unwinding;
    };
    return std::span{std::ranges::find_if(function.references, is_for_unwinding), function.references.end()};
  };
  return std::ranges::equal(
      for_unwinding(old), for_unwinding(next),
      [&](const reference& left, const reference& right) { return same_reference(old, left, next, right); });
}

bool comparison::same_instruction(const item& old, const item& next, std::size_t position,
                                  bool ignores_lines) const {
  const instruction &left = old.code[position], &right = next.code[position];
  const auto left_references = old.references_of(left), right_references = next.references_of(right);
  if (left.operation != right.operation) return false;
  const address_range left_range{left.address, left.length}, right_range{right.address, right.length};
  if (left_references.empty() || right_references.empty()) {
    // One build may have had something at an address that is only a number.
    const auto is_number = [](const reference& each) { return each.may_be_number; };
    return (std::ranges::all_of(left_references, is_number) &&
            std::ranges::all_of(right_references, is_number) &&
            both_.old.file.bytes(left_range) == both_.next.file.bytes(right_range)) ||
           (ignores_lines && differ_by_lines(both_, std::span{old.code}.subspan(position),
                                             std::span{next.code}.subspan(position)));
  }
  // A branch has a short form and a long one.
  if (right_references.front().is_for != reference::use::branch &&
      masked(both_.old.file, left_range, left_references) !=
          masked(both_.next.file, right_range, right_references))
    return false;
  return std::ranges::equal(
      left_references, right_references,
      [&](const reference& one, const reference& other) { return same_reference(old, one, next, other); });
}

bool comparison::same_data(const item& old, const item& next, std::size_t size) const {
  const auto left = references_within(old, size), right = references_within(next, size);
  const auto bytes = [&](const build& in, const item& data, std::span<const reference> references) {
    return masked(in.file, {data.range.begin, std::min(size, data.range.size)}, references);
  };
  if (left.size() != right.size()) {
    const auto is_number = [](const reference& each) { return each.may_be_number; };
    return std::ranges::all_of(left, is_number) && std::ranges::all_of(right, is_number) &&
           bytes(both_.old, old, {}) == bytes(both_.next, next, {});
  }
  return bytes(both_.old, old, left) == bytes(both_.next, next, right) &&
         std::ranges::equal(left, right, [&](const reference& one, const reference& other) {
           return one.place - old.range.begin == other.place - next.range.begin &&
                  same_reference(old, one, next, other);
         });
}

bool comparison::same_reference(const item& old_user, const reference& old, const item& user,
                                const reference& next) const {
  if (old.is_for != next.is_for) return false;
  if (old.symbol() != nullptr && next.symbol() != nullptr)
    return old.symbol()->name == next.symbol()->name && old.relocation->addend == next.relocation->addend;
  if (old.may_be_number && old.target == next.target && !both_.next.looks_like_address(next.target))
    return true;
  const reading left = plain_reading(both_.old, old_user, old), right = plain_reading(both_.next, user, next);
  const std::size_t size = next.is_for == reference::use::access ? next.size : SIZE_MAX;
  if (same_place(left, right, size)) return !may_index_changed_table(user, next);
  if (!next.takes_address()) {
    // Unwind data is compared in other ways. The rest is data among the code, read as if it were code.
    return left.owner == nullptr && right.owner == nullptr &&
           (next.is_for == reference::use::unwinding || old.target - old.from == next.target - next.from);
  }
  if (left.owner == nullptr && right.owner == nullptr && old.target - old.from == next.target - next.from)
    return true;
  // A string that has changed may well start where a table ends.
  if (right.owner != nullptr && right.owner->is == kind::anonymous && !right.owner->is_writable) return false;
  for (const reading& one : other_readings(both_.old, old_user, old)) {
    for (const reading& other : other_readings(both_.next, user, next)) {
      if (!same_place(one, other, size)) continue;
      // An end that is passed on may as well be the start of what follows, unless the old build has nothing
      // there.
      const bool is_sure = left.owner == nullptr || !left.owner->is_named_data() ||
                           !both_.next.flow.use_of(user, next).escapes || other.owner->users.contains(&user);
      if (is_sure) return true;
    }
  }
  return false;
}

bool comparison::same_place(const reading& old, const reading& next, std::size_t size) const {
  if (old.owner == nullptr || next.owner == nullptr) return false;
  const item &left = *old.owner, &right = *next.owner;
  if (left.is == kind::anonymous && right.is == kind::anonymous) {
    if (!being_compared_.emplace(&left, &right).second) return true;
    const bool is_same = left.is_writable == right.is_writable && same_data(left, right, size);
    being_compared_.erase({&left, &right});
    return is_same;
  }
  if (!both_.pairs.are_paired(left, right) || (right.is == kind::constant && differ(left, right)))
    return false;
  if (!right.is_code()) return old.offset == next.offset;
  return left.position_of(left.range.begin + old.offset) ==
         right.position_of(right.range.begin + next.offset);
}

bool comparison::may_index_changed_table(const item& user, const reference& made) const {
  if (!has_changed_constants_ || !made.takes_address() || !user.is_code()) return false;
  const item* after = both_.next.data_after(made.target);
  if (after == nullptr || after->is != kind::constant || !is_changed(*after) ||
      after->range.begin - made.target > 0x1000)
    return false;
  return std::ranges::any_of(other_readings(both_.next, user, made),
                             [&](const reading& each) { return each.owner == after; });
}

}  // namespace compart::diff
