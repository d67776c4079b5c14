#pragma once

#include <fmt/ranges.h>

#include <set>

#include <compart/live/live_library.hpp>
#include <compart/live/unloadable_copy.hpp>

// The checks that loading a repair makes, with none of its code run.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline void check_linking(const repair& added, remote_copy* remote) try {
  const unloadable_copy copy{added.bytes};
  os::line problem;
  const std::unique_ptr<code_image> loaded{
      remote != nullptr ? remote->add_image(added.name.c_str(), copy.bytes.data(), copy.bytes.size(), problem)
                        : new image{copy.bytes, added.name, compartment{}}};
  if (loaded == nullptr) refuse("{}", problem.c_str());
} catch (const std::runtime_error& error) {
  if (!unloadable_copy::got_to_the_end(error.what())) throw;
}

// `beside` is null for the program.
inline void check_loading(const repair& added, const build* beside) {
  remote_copy* remote = beside != nullptr ? beside->copy->compartment.remote : nullptr;
  check_linking(added, remote);
  std::set<std::string, std::less<>> exported;
  elf_file{added.bytes}.for_each_export(
      [&](std::string_view name, const Elf64_Sym&) { exported.emplace(name); });
  if (added.is == repair::kind::upgrade) {
    check_is_described(*added.owner);
    return check_functions_of_build(*added.owner, remote != nullptr,
                                    [&](const char* name) { return exported.contains(name); });
  }
  for (const repair::function& each :
       added.code == nullptr ? std::span{added.functions} : std::span<const repair::function>{}) {
    if (!exported.contains(added.is == repair::kind::splice ? each.name : "compart_patch_" + each.name))
      refuse("it does not have {}", each.name);
    if (os::line problem; each.site != nullptr && !each.site->can_open(problem))
      refuse("{} cannot be redirected: {}", each.name, problem.c_str());
  }
}

inline std::string what_would_change(const repair& added, bool updates) {
  if (added.is == repair::kind::upgrade) {
    const std::string id = elf_file{added.bytes}.build_id();
    return fmt::format(
        "would give new handles of {} to this file{}. Not checked: its version, and so which patches fit it, "
        "since only its code can tell",
        added.library_name(), id.empty() ? "" : ", build " + id);
  }
  return fmt::format("would {} {} in {}{}{}",
                     updates ? "take the place of its namesake, and replace" : "replace",
                     fmt::join(added.function_names(), ", "), added.library_name(), added.remarks,
                     added.is == repair::kind::splice
                         ? ". Not checked: that it has the same version, since only its code can tell"
                         : "");
}

}  // namespace compart::detail
#pragma GCC visibility pop
