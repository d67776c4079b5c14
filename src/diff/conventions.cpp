#include "conventions.hpp"

#include "x86_64/registers.hpp"

namespace compart::diff {
namespace {

template <class Visit>
void for_each_call(const build& in, const item& callee, Visit visit) {
  for (const item* caller : callee.users) {
    for (std::size_t position = 0; position < caller->code.size(); ++position) {
      if (in.callee_of(*caller, caller->code[position]) == &callee) visit(*caller, position);
    }
  }
}

class reliance {
 public:
  reliance(const builds& both, const comparison& compared) : old_{both.old}, compared_{compared} {}

  // A caller that is the same in both builds was compiled for the new callee too. Its own callers may not be.
  register_set on(const item& callee, register_set kept, const std::set<word>& held_back) {
    kept &= ~old_.flow.changed_by(callee) & ~seen_[&callee];
    if (kept == 0) return 0;
    seen_[&callee] |= kept;
    register_set relied = 0;
    for_each_call(old_, callee, [&](const item& caller, std::size_t position) {
      if (held_back.contains(caller.code[position].address)) return;
      relied |= on(caller, kept, {});
      if (!compared_.is_changed(caller) || caller.code[position].goes != instruction::flow::call) return;
      relied |= kept & (old_.flow.live_at(caller, position + 1, false) | registers::aligned_stack);
      for (const instruction& each : caller.code)
        relied |= each.writes & (registers::wide_vectors | registers::widest_vectors);
    });
    return relied;
  }

 private:
  const studied_build& old_;
  const comparison& compared_;
  std::map<const item*, register_set> seen_;
};

register_set results_of(const studied_build& in, const item& function) {
  using enum described_function::result;
  const described_function* described = in.debug.function_at(function.range.begin);
  if (described != nullptr && described->returns != aggregate)
    return described->returns == integer    ? registers::rax
           : described->returns == floating ? registers::vector(0)
                                            : 0;
  // The old function may have returned its argument, and so not written it.
  register_set results = in.flow.sure_arguments_of(function) & registers::vectors;
  for_each_call(in, function, [&](const item& caller, std::size_t position) {
    results |= in.flow.live_at(caller, position + 1, true);
  });
  return results & registers::results;
}

}  // namespace

std::string change_of_signature(const builds& both, const item& old, const item& next) {
  const described_function *before = both.old.debug.function_at(old.range.begin),
                           *after = both.next.debug.function_at(next.range.begin);
  if (before == nullptr || after == nullptr || before->signature == after->signature) return "";
  return fmt::format("its signature was {} and is now {}", before->signature, after->signature);
}

std::string why_callers_must_match(const builds& both, const item& old, const item& next) {
  if (std::string changed = change_of_signature(both, old, next); !changed.empty()) return changed;
  const described_function *before = both.old.debug.function_at(old.range.begin),
                           *after = both.next.debug.function_at(next.range.begin);
  const bool is_described = before != nullptr && after != nullptr;
  if (is_clone(old) || is_clone(next) ||
      (is_described && (before->has_own_convention || after->has_own_convention)))
    return "the compiler has fitted its arguments to its callers";
  // gcc gives a function another name when it does that, and clang does not.
  if (is_described && !both.old.file.is_from_clang) return "";
  const register_set old_arguments = both.old.flow.sure_arguments_of(old),
                     arguments = both.next.flow.sure_arguments_of(next);
  if ((arguments & ~old_arguments) != 0) return "it uses an argument that old callers may not pass";
  const bool is_private = both.old.file.is_from_clang && !old.has_unknown_callers() &&
                          (old.symbols.empty() || !old.symbols.front()->file.empty());
  if (is_private && (arguments != old_arguments ||
                     both.old.flow.followed_arguments(old) != both.next.flow.followed_arguments(next)))
    return "the compiler may have fitted its arguments to its callers";
  return "";
}

register_set registers_to_keep(const builds& both, const comparison& compared, const item& old,
                               const item& next, const std::set<word>& held_back) {
  const register_set changed = both.next.flow.changed_by(next);
  if ((changed & ~both.old.flow.changed_by(old)) == 0) return 0;
  const register_set relied =
      reliance{both, compared}.on(old, changed & ~results_of(both.next, next), held_back);
  return (relied & (registers::scratch | registers::aligned_stack)) != 0 ? relied : 0;
}

}  // namespace compart::diff
