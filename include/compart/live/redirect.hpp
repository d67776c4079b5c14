#pragma once

#include <memory>

#include <compart/backend/code_editor.hpp>
#include <compart/describe/patch_format.hpp>
#include <compart/live/elf_file.hpp>
#include <compart/runtime/helpers.hpp>
#include <compart/table/table.hpp>

// What the plug-in for functions with no wrapper offers. Plain types only, since the two sides may have
// different C++ libraries.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// All the ways by which the program reaches one function. It lasts as long as the process.
class redirect_site {
 public:
  redirect_site() = default;
  redirect_site(const redirect_site&) = delete;
  redirect_site& operator=(const redirect_site&) = delete;
  virtual ~redirect_site() = default;

  // Does what the function did.
  virtual void* original() = 0;
  // Makes it ready to be aimed, or leaves it as the loader did. Calls act the same. False on failure.
  virtual bool set_open(bool is_open, os::line& problem) = 0;
  virtual bool can_open(os::line& /*problem*/) { return true; }
  virtual void aim(void* entry) = 0;
};

// Null on failure.
using site_finder = redirect_site* (*)(patch_claim::type kind, const char* name, os::line& problem);

struct code_patch_order {
  const char *name, *bytes;
  std::size_t size;
  const char* build_id;
  address_range module;  // as its file numbers addresses
  word loaded_at;        // an address in a copy of the module in this process, if the file has hooks
  const word* hooks;
  std::size_t hook_count;
};

// Null on failure. Otherwise `remarks` gets what an operator should know.
using code_preparer = code_patch* (*)(const code_patch_order& order, os::line& remarks);
// For the module that has the address. The caller deletes it.
using editor_maker = code_editor* (*)(word address, const library* owner, const compartment& rules);

template <class Function>
Function redirect_function(const char* name) {
  os::line problem;
  void* found = plug_in_function("compart-redirect.so", name, problem);
  if (found == nullptr)
    refuse("the plug-in for functions with no wrapper cannot be loaded: {}", problem.c_str());
  return reinterpret_cast<Function>(found);
}

inline std::unique_ptr<code_editor> editor_for(const os::elf_module& module, const library* owner,
                                               const compartment& rules) {
  return std::unique_ptr<code_editor>{
      redirect_function<editor_maker>("compart_make_editor")(module.extent().begin, owner, rules)};
}

// Empty if the program has none.
inline std::string program_build_id() { return build_id_of(os::program_module()); }

inline std::vector<os::elf_module> modules_with(const std::string& build_id) {
  std::vector<os::elf_module> found;
  os::for_each_module([&](const os::elf_module& module) {
    if (build_id_of(module) == build_id) found.push_back(module);
  });
  return found;
}

}  // namespace compart::detail
#pragma GCC visibility pop
