#pragma once

#include <compart/backend/code_editor.hpp>
#include <compart/describe/signature.hpp>
#include <compart/os/message.hpp>
#include <compart/runtime/policy.hpp>

// What the plug-in of the process and sealed back ends offers. Plain types only, since the two sides may have
// different C++ libraries.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A library or a patch, loaded here or in a helper. The pointers that it gives are targets for table slots.
class code_image {
 public:
  code_image() = default;
  code_image(const code_image&) = delete;
  code_image& operator=(const code_image&) = delete;
  virtual ~code_image() = default;

  // Each is null if there is none.
  virtual void* function(const char* name) = 0;
  virtual void* patch_entry(const char* function) = 0;

  // These set what describe/patch_format.hpp describes.
  virtual void link(const char* function, void* next, void* instead) = 0;
  virtual void retire() = 0;
  virtual void count_calls_in(call_counts& counts) = 0;
};

// A copy of a library that lives in a helper process or a sealed compartment, or in one after another.
class remote_copy {
 public:
  remote_copy() = default;
  remote_copy(const remote_copy&) = delete;
  remote_copy& operator=(const remote_copy&) = delete;
  virtual ~remote_copy() = default;

  [[nodiscard]] virtual const backend& runner() const = 0;
  virtual code_image& library_code() = 0;
  virtual code_editor& editor() = 0;
  // Adds what its patches have counted there since to their counts here.
  virtual void collect_call_counts() = 0;
  // Null on failure. The caller deletes it.
  virtual code_image* add_image(const char* name, const char* bytes, std::size_t size, os::line& problem) = 0;
  // What the function without arguments returns; empty on failure.
  virtual os::text<96> text_from(code_image& code, const char* function, std::size_t variant) = 0;
  // Zero while no helper process runs.
  [[nodiscard]] virtual int helper_process(std::size_t variant) const = 0;
  // The sealed copies that have had a violation, and go on for their handles.
  [[nodiscard]] virtual std::size_t retired_copies() const = 0;
};

inline constexpr std::size_t most_variants = 8;

// One of the builds that run in lockstep. All this outlives the copy.
struct variant_order {
  const char* name;
  address_range code;
  address_range runtime;  // a program with its sanitizer's runtime, if it has one
};

struct remote_order {
  backend_kind kind;
  const char* library;
  const char* system_calls;  // beyond the usual ones, with commas
  address_range own_code;    // this process's copy of the library
  // Another build, unless the size is zero.
  const char* name = nullptr;
  const char* bytes = nullptr;
  std::size_t size = 0;
  // Or several, of which the first leads.
  const variant_order* variants = nullptr;
  std::size_t variant_count = 0;
  bool is_selective = false;
  const char* version_function = nullptr;
};

struct remote_services {
  bool (*prepare)(backend_kind, os::line& problem);
  remote_copy* (*make_copy)(const remote_order&, os::line& problem);  // null on failure
  void* (*allocate_zero_copy)(std::size_t size);
  bool (*release_zero_copy)(void* block, std::size_t size);  // false if it is not one of those
  void (*start_helpers)();                                   // of every copy that has none running
};

}  // namespace compart::detail
#pragma GCC visibility pop
