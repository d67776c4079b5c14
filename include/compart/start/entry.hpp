#pragma once

#include <unwind.h>

#include <cstddef>

#include <compart/arch/cpu.hpp>
#include COMPART_DETAIL_PLAIN_CALL
#include <compart/gate/call.hpp>
#include <compart/start/bind.hpp>

// Where a gate sends its call: straight through assembly if that is enough, and down the whole path
// otherwise.

#pragma GCC visibility push(hidden)
namespace compart::detail {

static_assert(offsetof(thread_slot, has_fresh_handler) == arch::plain_layout::thread_has_fresh_handler &&
              offsetof(level, inner) == arch::plain_layout::level_inner &&
              offsetof(level, outer) == arch::plain_layout::level_outer &&
              offsetof(level, site) == arch::plain_layout::level_site &&
              offsetof(level, pinned) == arch::plain_layout::level_pinned &&
              offsetof(level, self) == arch::plain_layout::level_self &&
              offsetof(binding, plain_owner) == arch::plain_layout::route_library &&
              offsetof(binding, slot_offset) == arch::plain_layout::route_slot_offset &&
              offsetof(binding, function) == arch::plain_layout::route_site &&
              offsetof(binding, counter_offset) == arch::plain_layout::route_counter &&
              offsetof(library_counters, calls) == 0 && offsetof(library, current) == 0 &&
              offsetof(slot, direct) == 0 && offsetof(wrapped_function, site) == 0);

// A patch file's gates only forward, to wherever the process says. Its constructors run before it can ask.
[[gnu::cold]] inline result_words call_from_patch(const wrapped_function& function, const word* arguments) {
  const patch_services& services = compart_own_patch_services;
  void* target = function.bound->found_by_patch;
  if (target == nullptr && services.find != nullptr) {
    target = services.find(services.context, function.site.library, function.site.function);
    const os::read_only_data_opened writable;
    function.bound->found_by_patch = target;
  } else if (target == nullptr) {
    target = dlsym(RTLD_DEFAULT, function.site.function);
  }
  if (target == nullptr || address_of(target) == function.gate())
    os::die("a patch called {}, which this process does not have.", function.site.function);
  return with_format_applied(function.type, arguments,
                             [&](word* formatted) { return invoke(function.type, target, formatted); });
}

[[gnu::noinline]] inline result_words call(const wrapped_function& function, const word* arguments) {
  if (is_patch_file()) return call_from_patch(function, arguments);
  library_of(function);
  if (inside_library()) return call_from_library(function, arguments);
  open_key();
  if (this_thread().has_fresh_handler) [[unlikely]]
    prepare_call_from_handler(function.site);
  return begin_call(function, arguments, caller::application);
}

// Whether a call needs nothing but the lock when no argument points into SAFE.
consteval bool is_plain(const signature& type) {
  for (std::size_t index = 0; index < type.parameters.count; ++index) {
    if (!is_number_or_input(type.parameters.items[index])) return false;
  }
  return type.is_light && type.parameters.count <= arch::plain_argument_count;
}

extern "C" {

[[gnu::used, gnu::noinline]] inline word compart_call_in_full(word a0, word a1, word a2, word a3, word a4,
                                                              const wrapped_function* function) {
  const word arguments[] = {a0, a1, a2, a3, a4};
  return call(*function, arguments).first;
}

[[gnu::used]] inline _Unwind_Reason_Code compart_unwind_plain(int /*version*/, _Unwind_Action actions,
                                                              _Unwind_Exception_Class /*unused*/,
                                                              _Unwind_Exception* /*unused*/,
                                                              _Unwind_Context* /*unused*/) {
  if ((actions & _UA_CLEANUP_PHASE) != 0) {
    open_key();
    abandon_call(*this_thread().innermost);
  }
  return _URC_CONTINUE_UNWIND;
}
}

template <class Result, bool Plain, class... Parameters>
[[gnu::always_inline]] inline Result pass_gate(const wrapped_function& function, Parameters... values) {
  const word arguments[std::max(sizeof...(values), Plain ? arch::plain_argument_count : 1)] = {
      to_word(values)...};
  if constexpr (Plain) {
    const auto& [a0, a1, a2, a3, a4] = arguments;
    const bool is_enough =
        function.bound->plain_owner.load(std::memory_order_acquire) != nullptr &&
        !((std::is_pointer_v<Parameters> && process().safe.contains(to_word(values))) || ...);
    if (is_enough) [[likely]] {
      return from_result<Result>({arch::compart_call_plain(a0, a1, a2, a3, a4, function.bound), 0});
    }
    return from_result<Result>({compart_call_in_full(a0, a1, a2, a3, a4, &function), 0});
  } else {
    return from_result<Result>(call(function, arguments));
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
