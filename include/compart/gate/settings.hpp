#pragma once

#include <compart/gate/attempt.hpp>
#include <compart/table/registry.hpp>

// A new helper or an upgrade starts with its variables afresh. So the calls that set them are remembered, and
// made again before an instance's first other call.

#pragma GCC visibility push(hidden)
namespace compart::detail {

static_assert(std::size(remembered_call{}.values) == most_parameters);

// The last parameter is the value, and any others say which setting it is.
inline bool is_same_setting(const remembered_call& known, const wrapped_function& function,
                            const word* arguments) {
  const binding &one = *known.function->bound, &other = *function.bound;
  const std::size_t key_size = std::max<std::size_t>(function.type.parameters.count, 1) - 1;
  return one.owner == other.owner && one.index == other.index &&
         std::equal(arguments, arguments + key_size, known.values);
}

inline const library_copy& copy_of(const continuation& call) {
  const auto& places = call.route.destinations;
  return *std::find_if(places.begin(), places.end(), [&](const destination& each) {
            return each.target == call.target;
          })->copy;
}

inline word instance_of(const library_copy& copy) {
  return copy.compartment.backend->instance(copy.compartment);
}

[[gnu::cold, gnu::noinline]] inline void remember_setting(const continuation& call, const word* arguments,
                                                          word instance) {
  const os::errno_keeper keeper;
  setting_log& log = *call.function.bound->owner.load()->settings;
  const os::locked lock{process().libraries->mutex};
  remembered_call** link =
      call.function.type.sets == setting_scope::thread ? &record_of_this_thread()->settings : &log.first;
  remembered_call* known = take_from(
      *link, [&](const remembered_call& each) { return is_same_setting(each, call.function, arguments); });
  if (known == nullptr) known = make_private<remembered_call>();
  known->function = &call.function;
  known->applied_in = instance;
  std::copy_n(arguments, call.function.type.parameters.count, known->values);
  while (*link != nullptr) link = &(*link)->next;
  *link = known;
  log.is_used = true;
}

// False if the instance has them all.
inline bool restore_one_setting(remembered_call*& list, const library& owner, const library_copy& copy,
                                word instance) {
  remembered_call *missing = nullptr, made{};
  {
    const os::locked lock{process().libraries->mutex};
    missing = find_in(list, [&](const remembered_call& each) {
      return each.function->bound->owner == &owner && each.applied_in != instance;
    });
    if (missing == nullptr) return false;
    made = *missing;
  }
  call_copy(*made.function, copy, made.values);
  // Another thread may have set it meanwhile, and we may have undone that.
  const os::locked lock{process().libraries->mutex};
  missing->applied_in =
      std::equal(std::begin(made.values), std::end(made.values), missing->values) ? instance : 0;
  return true;
}

// Returns the instance that now has them.
[[gnu::cold, gnu::noinline]] inline word restore_settings(const continuation& call) {
  const os::errno_keeper keeper;
  const library& owner = *call.function.bound->owner;
  const library_copy& copy = copy_of(call);
  const word instance = instance_of(copy);
  for (remembered_call** list : {&owner.settings->first, &record_of_this_thread()->settings}) {
    while (restore_one_setting(*list, owner, copy, instance)) {
    }
  }
  return instance;
}

}  // namespace compart::detail
#pragma GCC visibility pop
