#pragma once

#include <algorithm>
#include <string_view>

#include <compart/arch/cpu.hpp>
#include <compart/os/message.hpp>

// What a soname says about a library that is gated by name.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// How compart run passes on the sonames after --gate, with commas.
inline constexpr char gated_variable[] = "COMPART_RUN_GATE";

// libxml2.so.2 gives xml2.
inline std::string_view name_for_soname(std::string_view soname) {
  if (soname.starts_with("lib") && !soname.starts_with("lib.so")) soname.remove_prefix(3);
  return soname.substr(0, soname.find(".so"));
}

// The tools that build Python's wheels rename each library that they bundle: libz-6e1f40ab.so.1.3.1.
inline std::string_view without_wheels_hash(std::string_view name) {
  constexpr std::size_t hash_size = 8;
  while (name.size() > hash_size + 1 && name[name.size() - hash_size - 1] == '-' &&
         name.find_first_not_of("0123456789abcdef", name.size() - hash_size) == std::string_view::npos)
    name.remove_suffix(hash_size + 1);
  return name;
}

inline bool is_copy_in_wheel(std::string_view soname, std::string_view original) {
  const std::string_view name = name_for_soname(soname), stem = name_for_soname(original);
  return name != stem && without_wheels_hash(name) == stem;
}

// The gate's own code runs on these. A library that exports malloc is one too.
inline bool is_under_compart(std::string_view soname) {
  constexpr std::string_view names[] = {"c", "gcc_s", "stdc++", "c++", "c++abi", "unwind", "fmt"};
  return soname == arch::loader_name || soname.starts_with("compart-") ||
         std::find(std::begin(names), std::end(names), name_for_soname(soname)) != std::end(names);
}

}  // namespace compart::detail
#pragma GCC visibility pop
