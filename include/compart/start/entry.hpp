#pragma once

#include <cstddef>

#include <compart/gate/short_cut.hpp>
#include <compart/start/bind.hpp>

// Where a gate sends its call: by the short cut if that is enough, and down the whole path otherwise.

#pragma GCC visibility push(hidden)
namespace compart::detail {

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
  if (word values[most_parameters]; has_cases(function.type))
    return unpack_case(function.type, arguments, values).invoke(target, values);
  return with_format_applied(function.type, arguments,
                             [&](word* formatted) { return invoke(function.type, target, formatted); });
}

[[gnu::noinline]] inline result_words call(const wrapped_function& function, const word* arguments) {
  if (is_patch_file()) return call_from_patch(function, arguments);
  library_of(function);
  return call_bound(function, arguments);
}

// In the registers that the short cut would have taken.
[[gnu::noinline]] inline word call_without_short_cut(word a0, word a1, word a2, word a3, word a4,
                                                     const wrapped_function* function) {
  const word arguments[] = {a0, a1, a2, a3, a4};
  return call(*function, arguments).first;
}

enum class short_cut : std::uint8_t { never, by_addresses, watching };

consteval short_cut short_cut_of(const signature& type) {
  if (!type.may_need_no_copy) return short_cut::never;
  for (std::size_t index = 0; index < type.parameters.count; ++index) {
    if (!is_number_or_input(type.parameters.items[index])) return short_cut::watching;
  }
  return short_cut::by_addresses;
}

template <class Result, short_cut Way, class... Parameters>
[[gnu::always_inline]] inline Result pass_gate(const wrapped_function& function, const binding& bound,
                                               Parameters... values) {
  constexpr std::size_t least = Way != short_cut::never ? arch::short_cut_arguments : 1;
  const word arguments[std::max(sizeof...(values), least)] = {to_word(values)...};
  if constexpr (Way == short_cut::never) {
    return from_result<Result>(call(function, arguments));
  } else {
    const auto& [a0, a1, a2, a3, a4] = arguments;
    const crossing cross = bound.cross.load(std::memory_order_acquire);
    if (cross != nullptr && Way == short_cut::watching)
      return from_result<Result>({cross_watching(a0, a1, a2, a3, a4, &bound), 0});
    if (cross != nullptr &&
        !((std::is_pointer_v<Parameters> && process().safe.contains(to_word(values))) || ...)) [[likely]]
      return from_result<Result>({cross(a0, a1, a2, a3, a4, &bound).result, 0});
    return from_result<Result>({call_without_short_cut(a0, a1, a2, a3, a4, &function), 0});
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
