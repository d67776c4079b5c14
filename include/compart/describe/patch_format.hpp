#pragma once

#include <cstdint>
#include <string_view>

#include <compart/describe/call_counts.hpp>
#include <compart/describe/signature.hpp>

// All that a patch file and a process share. Patch files outlive the release that built them, so nothing here
// may change: a new format gets a new number.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constexpr char patch_note_owner[] = "compart-patch";
inline constexpr std::uint32_t patch_format = 1;
// It adds files that change a module's code, and has the last two kinds of claim.
inline constexpr std::uint32_t code_patch_format = 2;
// In place of a library, for functions that have no wrapper.
inline constexpr char program_name[] = "the program";

// The content of a note whose type is the format's number.
struct patch_claim {
  enum class type : std::uint32_t {
    function = 1,
    versions = 2,
    imported = 3,
    symbol = 4,
    build_ids = 5,
    replaced = 6,
    hook = 7
  };
  type of;
  char library[36];
  char function[88];  // or with build IDs, a soname
  char text[256];     // a wrapped function's signature, another's name, an address, or a list with commas
};

// Exported as compart_patch_FUNCTION. The process sets `next`, and `instead` before it retires the patch.
template <class Pointer>
struct patch_link {
  Pointer entry, next, instead;
};

// A pointer to a call_counts, which the process sets. A file from an earlier release has none.
inline constexpr char call_counts_symbol[] = "compart_patch_call_counts";

// Exported as compart_patch_services, and filled in by the process.
struct patch_services {
  void* (*find)(void* context, const char* library, const char* function);
  void* context;
  bool retired;  // one store ends all of its functions, wherever they are in the stack
};

template <std::size_t Size>
constexpr void append(char (&text)[Size], std::string_view more) {
  std::size_t size = std::string_view{text}.size();
  for (const char character : more.substr(0, Size - 1 - size)) text[size++] = character;
}

template <std::size_t Size>
constexpr void append_number(char (&text)[Size], std::size_t number) {
  if (number >= 10) append_number(text, number / 10);
  append(text, {&"0123456789"[number % 10], 1});
}

template <std::size_t Size>
constexpr void spell(char (&text)[Size], const field& item) {
  using enum type_facts::category;
  const shape& means = item.means;
  if (item.type.is != pointer) {
    const char* integer_letter = item.type.is_signed ? "i" : "u";
    append(text, item.type.is == nothing     ? "v"
                 : item.type.is == floating  ? "f"
                 : item.type.is == aggregate ? "a"
                                             : integer_letter);
    return append_number(text, item.type.size);
  }
  const bool is_struct = means.has_record && !means.layout->library_owned;
  append(text, means.is == kind::callback ? "c" : is_struct ? "s" : "p");
  if (is_struct) append_number(text, means.layout->size);
}

// Such as "i4(s112,i4)": sizes and kinds only, since compilers spell type names differently, and a wrapper's
// finer words may be corrected later.
template <std::size_t Size>
constexpr void spell_signature(char (&text)[Size], const signature& function) {
  spell(text, function.result);
  append(text, "(");
  for (std::size_t index = 0; index < function.parameters.count; ++index) {
    if (index != 0) append(text, ",");
    spell(text, function.parameters.items[index]);
  }
  append(text, ")");
}

}  // namespace compart::detail
#pragma GCC visibility pop

// Defined only in a patch file. That has a copy of all this code, which must stay idle: the process's may be
// of another release.
extern "C"
    [[gnu::weak, gnu::visibility("hidden")]] compart::detail::patch_services compart_own_patch_services;

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline bool is_patch_file() { return &compart_own_patch_services != nullptr; }

}  // namespace compart::detail
#pragma GCC visibility pop
