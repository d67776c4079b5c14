#pragma once

#include <compart/backend/code_editor.hpp>
#include <compart/live/refusal.hpp>
#include <compart/os/elf_module.hpp>
#include <map>
#include <vector>

#include "plan.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A file from compart diff or with COMPART_PATCH_AT, read and checked. It lasts as long as the process.
struct prepared_patch : code_patch {
  // Goes back to the running code.
  struct exit {
    std::size_t offset;  // of a distance, in the image
    word target;
  };

  std::string name, file, build_id;
  // What is linked to lie near the module: the file itself, or the code that leads to its hooks.
  std::string_view image;
  std::size_t span = 0;
  std::vector<plan::fixup> fixups;
  std::vector<plan::edit> edits;
  std::vector<plan::function> functions;
  std::vector<plan::variable> variables;
  std::string names;

  // Only with hooks. Each is a symbol of the file, and counts as a variable.
  std::vector<std::string> hooks;
  std::string trampolines;
  std::vector<exit> exits;
  std::map<word, std::size_t> moved;  // where in the image each instruction of the module is that was moved
  std::string remarks;

  [[nodiscard]] const char* name_of(const plan::function& function) const {
    return names.c_str() + function.name;
  }
};

// These throw std::runtime_error.
void read_diff(prepared_patch& patch);
void plan_hooks(prepared_patch& patch, const os::elf_module& module, std::span<const word> addresses);

}  // namespace compart::detail
#pragma GCC visibility pop
