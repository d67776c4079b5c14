#pragma once

#include <compart/describe/patch_format.hpp>
#include <compart/os/elf_module.hpp>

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
  virtual void aim(void* entry) = 0;
};

// Null on failure.
using site_finder = redirect_site* (*)(patch_claim::type kind, const char* name, os::line& problem);

// In hexadecimal; empty if the program has none.
inline os::text<130> program_build_id() {
  os::text<130> digits;
  os::for_each_module([&](const os::elf_module& module) {
    if (!module.is_executable()) return;
    for (const std::byte each : module.find_note("GNU", NT_GNU_BUILD_ID).content)
      digits.add("{:02x}", static_cast<unsigned>(each));
  });
  return digits;
}

}  // namespace compart::detail
#pragma GCC visibility pop
