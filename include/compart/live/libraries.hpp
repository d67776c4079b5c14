#pragma once

#include <filesystem>
#include <vector>

#include <compart/live/refusal.hpp>
#include <compart/start/bind.hpp>

// The wrapped libraries, as repairs look them up.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline std::string version_in(std::string_view said) {
  return std::string{said.substr(std::min(said.find_first_of("0123456789"), said.size()))};
}

inline std::string version_in_helper(const library& owner, remote_copy& helper, code_image& code,
                                     std::size_t variant = 0) {
  return owner.version_function != nullptr
             ? version_in(helper.text_from(code, owner.version_function, variant).c_str())
             : "unknown";
}

// As the library says, or else as its file's name does.
inline std::string version_of(const library& owner, const os::elf_module& module) {
  if (void* function =
          owner.version_function != nullptr ? function_in(module, owner.version_function) : nullptr) {
    // It takes no input and returns a constant, so it needs no gate.
    return version_in(reinterpret_cast<const char* (*)(void*)>(function)(nullptr));
  }
  std::error_code error;
  const std::string file = module.found() ? std::filesystem::canonical(module.path(), error).filename() : "";
  const std::size_t suffix = file.find(".so.");
  return suffix != std::string::npos ? file.substr(suffix + 4) : "unknown";
}

inline std::vector<library*> wrapped_libraries() {
  const key_opened open;
  const os::locked lock{process().libraries->mutex};
  std::vector<library*> all;
  for (library* each = process().libraries->first; each != nullptr; each = each->next)
    all.insert(all.begin(), each);
  return all;
}

// Null if there is none.
inline library* library_with_soname(const std::string& soname) {
  tell_preloads(soname.c_str());
  for (library* each : wrapped_libraries()) {
    if (each->soname != nullptr && soname == os::file_name(each->soname)) return each;
  }
  return nullptr;
}

inline library& library_named(const std::string& wanted) {
  tell_preloads(wanted.c_str());
  for (library* each : wrapped_libraries()) {
    if (same_name(wanted, each->name)) return *each;
  }
  refuse("it is for {:?}, which this process does not wrap", wanted.substr(0, 100));
}

// Copies, of which only what never changes may be used.
inline std::vector<slot> slots_of(const library& owner) {
  const os::locked lock{process().libraries->mutex};
  const std::span<const slot> slots = owner.current.load()->slots;
  return {slots.begin(), slots.end()};
}

}  // namespace compart::detail
#pragma GCC visibility pop
