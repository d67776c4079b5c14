#pragma once

#include <alloca.h>

#include <span>

#include "other_layout.hpp"

// Changes a child's environment so that it gets the preload libraries of its own layout. All is on the stack,
// since this runs after vfork.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// With `to` in place of `from` in each item that is that folder, or a file in it.
template <class Write>
void write_with_folder(std::string_view variable, std::string_view from, std::string_view to, Write write) {
  const std::size_t name_size = variable.find('=') + 1;
  write(variable.substr(0, name_size));
  for (std::string_view rest = variable.substr(name_size); !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(':'));
    const bool matches = item == from || item.substr(0, item.rfind('/')) == from;
    if (matches) write(to);
    const std::string_view with_colon = rest.substr(0, item.size() + 1);
    write(with_colon.substr(matches ? from.size() : 0));
    rest.remove_prefix(with_colon.size());
  }
}

// Calls start(variables), with that layout's folder in place of `own_folder`.
template <class Start>
[[gnu::cold, gnu::noinline]] int with_preloads_for(const char* program, unsigned layout,
                                                   std::string_view own_folder, char* const* variables,
                                                   Start start) {
  // Ours is a subfolder of the one that has the others, unless it is a copy.
  path_text helpers;
  const std::size_t last = own_folder.rfind('/');
  helpers.add("{}",
              own_folder.substr(last + 1).starts_with("layout-") ? own_folder.substr(0, last) : own_folder);
  const path_text library = preload_library_in(helpers.c_str(), layout);
  if (library.size() == 0) {
    os::say("{}.", helpers_are_gone(program, layout, helpers.c_str()).c_str());
    return start(variables);
  }
  const std::string_view folder{library.c_str(), std::string_view{library.c_str()}.rfind('/')};

  std::size_t count = 0;
  while (variables[count] != nullptr) ++count;
  const std::span changed{static_cast<char**>(alloca((count + 1) * sizeof(char*))), count + 1};
  std::copy_n(variables, changed.size(), changed.begin());
  for (char*& each : changed.first(count)) {
    const std::string_view variable = each;
    // compart run uses the second for a folder with a space in its path.
    if (!variable.starts_with("LD_PRELOAD=") && !variable.starts_with("LD_LIBRARY_PATH=")) continue;
    std::size_t size = 0;
    write_with_folder(variable, own_folder, folder, [&](std::string_view part) { size += part.size(); });
    char* end = each = static_cast<char*>(alloca(size + 1));
    write_with_folder(variable, own_folder, folder,
                      [&](std::string_view part) { end += part.copy(end, part.size()); });
    *end = '\0';
  }
  return start(changed.data());
}

}  // namespace compart::detail
#pragma GCC visibility pop
