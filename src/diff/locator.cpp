#include "locator.hpp"

namespace compart::diff {
namespace {

bool is_end(const reading& one) { return static_cast<std::int64_t>(one.offset) > 0; }

class locator {
 public:
  locator(const builds& both, const comparison& compared, const item& user, const reference& made)
      : both_{both}, compared_{compared}, user_{user}, made_{made}, old_user_{both.pairs.partner_of(user)} {}

  [[nodiscard]] reading find() const {
    const item* within = both_.next.target_of(user_, made_);
    const reading plain{within, within != nullptr ? made_.target - within->range.begin : 0};
    if (made_.may_be_number && !both_.next.looks_like_address(made_.target)) return number_or(plain);
    std::vector<reading> others = other_readings(both_.next, user_, made_);
    if (is_padding(within) && others.size() == 1) return others.front();
    if (within == nullptr && others.empty()) refuse_to_guess("nothing that has a symbol is there");
    const address_use use = others.empty() ? address_use{} : both_.next.flow.use_of(user_, made_);
    std::erase_if(others, [&](const reading& each) { return is_end(each) && !may_be_meant(each, use); });
    // Read so, it leads to the same bytes, and stays with the start of its array.
    if (!others.empty() && within != nullptr && within->is == item::kind::anonymous && !within->is_writable &&
        within->references.empty() &&
        (in_old(others.front()) == 0 || in_old(others.front()) == in_old(plain)))
      return others.front();
    std::erase_if(others,
                  [&](const reading& each) { return within != nullptr && in_old(each) == in_old(plain); });
    return others.empty() ? plain : choose(plain, others, use);
  }

 private:
  [[nodiscard]] bool is_padding(const item* within) const {
    return within == nullptr || (within->is == item::kind::anonymous && within->is_writable &&
                                 within->references.empty() && both_.next.content(*within).empty());
  }

  [[nodiscard]] bool has_start(const reading& one) const {
    return count_references(user_, [&](word target) { return one.owner->range.contains(target); }) != 0;
  }

  // An end that is passed on with no start is far less likely than the next thing's start.
  [[nodiscard]] bool may_be_meant(const reading& end, const address_use& use) const {
    return has_start(end) || ((end.owner->is_writable || in_old(end) != 0) &&
                              (use.is_only_compared() || old_references_to(in_old(end)) != 0));
  }

  // Zero if the patch is to have its own.
  [[nodiscard]] word in_old(const reading& one) const {
    if (one.owner == nullptr || (one.owner->is == item::kind::constant && compared_.is_changed(*one.owner)))
      return 0;
    if (const item* old = both_.pairs.partner_of(*one.owner)) return old->range.begin + one.offset;
    if (one.owner->is != item::kind::anonymous || old_user_ == nullptr) return 0;
    for (const reference& each : old_user_->references) {
      const item* old = both_.old.item_at(each.target);
      if (old != nullptr && old->is == one.owner->is &&
          both_.old.content(*old) == both_.next.content(*one.owner))
        return each.target;
    }
    return 0;
  }

  [[nodiscard]] std::size_t old_references_to(word address) const {
    return old_user_ != nullptr && address != 0
               ? count_references(*old_user_, [&](word each) { return each == address; })
               : 0;
  }

  [[nodiscard]] reading number_or(const reading& plain) const {
    const word moved = in_old(plain);
    if (moved == made_.target) return {};
    if (old_references_to(moved) != 0) return plain;
    if (old_references_to(made_.target) != 0 || plain.owner == nullptr) return {};
    const address_use use = both_.next.flow.use_of(user_, made_);
    if (!use.is_followed && !use.is_followed_back && is_round(made_.target)) return {};
    refuse_to_guess(fmt::format("it may be a number, or an address in {}. With PIE that would be plain",
                                plain.owner->name()));
  }

  [[nodiscard]] reading choose(const reading& plain, std::vector<reading> all, const address_use& use) const {
    if (plain.owner != nullptr) all.push_back(plain);
    std::vector<reading> as_before = all;
    std::erase_if(as_before, [&](const reading& each) { return old_references_to(in_old(each)) == 0; });
    if (is_end(all.front()) && use.is_only_compared() && has_start(all.front()) &&
        (as_before.empty() || as_before.front().owner == all.front().owner))
      return all.front();
    const auto is_plain_constant = [](const reading& each) {
      return !each.owner->is_writable && each.owner->references.empty();
    };
    // The new build's own constants lie as its code expects.
    if (!use.escapes && !use.is_compared && std::ranges::all_of(all, is_plain_constant)) return all.back();
    // The old function's references say nothing for an array that it lacks.
    const bool has_new_start = is_end(all.front()) && in_old(all.front()) == 0 && has_start(all.front());
    if (as_before.size() == 1 && !has_new_start && rivals() <= old_references_to(in_old(as_before.front())))
      return as_before.front();
    refuse_to_guess(fmt::format("it may be for {} or for {}, which the running build has elsewhere",
                                all.front().owner->name(), all.back().owner->name()));
  }

  // The references to this address that are as unclear as this one, itself included.
  [[nodiscard]] std::size_t rivals() const {
    return static_cast<std::size_t>(std::ranges::count_if(user_.references, [&](const reference& each) {
      return each.target == made_.target && !other_readings(both_.next, user_, each).empty();
    }));
  }

  [[noreturn]] void refuse_to_guess(std::string_view reason) const {
    refuse("{} has a reference to {:#x} that cannot be matched: {}. Write that expression in another way",
           user_.name(), made_.target, reason);
  }

  const builds& both_;
  const comparison& compared_;
  const item& user_;
  const reference& made_;
  const item* old_user_;
};

}  // namespace

reading locate(const builds& both, const comparison& compared, const item& user, const reference& made) {
  return locator{both, compared, user, made}.find();
}

}  // namespace compart::diff
