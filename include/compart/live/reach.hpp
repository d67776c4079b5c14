#pragma once

#include <compart/live/libraries.hpp>
#include <compart/live/repair.hpp>

// An isolated copy of a library has its own copies of all that it needs, and a repair to those misses them.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The module, and those that the loader brings with it.
inline std::vector<os::elf_module> with_dependencies(const os::elf_module& module) {
  std::vector<os::elf_module> found{module}, others;
  os::for_each_module([&](const os::elf_module& each) { others.push_back(each); });
  for (std::size_t next = 0; next < found.size(); ++next) {
    const os::dynamic_symbols user{found[next]};
    std::erase_if(others, [&](const os::elf_module& each) {
      const bool is_needed = user.needs(os::dynamic_symbols{each}.soname()) || user.needs(each.path());
      if (is_needed) found.push_back(each);
      return is_needed;
    });
  }
  return found;
}

inline bool uses_what_changes(const os::elf_module& user, const repair& change) {
  if (!user.found() || (change.owner == nullptr && change.code == nullptr)) return false;
  const std::vector<slot> slots = change.owner != nullptr ? slots_of(*change.owner) : std::vector<slot>{};
  return std::ranges::any_of(with_dependencies(user), [&](const os::elf_module& module) {
    bool uses = change.code != nullptr && build_id_of(module) == change.build_id;
    os::dynamic_symbols{module}.for_each_import([&](const os::dynamic_symbols::import& imported) {
      uses |= std::ranges::any_of(
          slots, [&](const slot& wrapped) { return std::strcmp(wrapped.name, imported.name) == 0; });
    });
    return uses;
  });
}

}  // namespace compart::detail
#pragma GCC visibility pop
