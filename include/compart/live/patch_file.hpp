#pragma once

#include <compart/describe/patch_format.hpp>
#include <compart/live/elf_file.hpp>

// Reads what a patch file says of itself, without loading it.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constexpr std::size_t largest_patch = std::size_t{64} << 20;
inline constexpr std::size_t most_patched_functions = 1'000;

class patch_manifest {
 public:
  struct function {
    std::string name, signature;
    patch_claim::type kind;
  };

  // It has no functions if the file is not a patch.
  explicit patch_manifest(const elf_file& file) {
    file.for_each_note(patch_note_owner, [&](const os::elf_note& note) { add(note); });
  }

  std::string library;
  std::string versions;   // with commas; empty for any
  std::string build_ids;  // the same
  std::string soname;     // of the build that a diff is for, if it has one
  std::vector<function> functions;
  std::vector<word> hooks;

  [[nodiscard]] bool changes_code() const {
    return std::ranges::any_of(functions,
                               [](const function& each) { return each.kind >= patch_claim::type::replaced; });
  }

 private:
  [[noreturn]] static void refuse_damaged() { refuse("its description of itself is damaged"); }

  // Printable, so that it can stand in a message as it is.
  template <std::size_t Size>
  static std::string text_of(const char (&field)[Size]) {
    std::string text{field, strnlen(field, Size)};
    if (text.size() == Size || std::ranges::any_of(text, [](char each) { return each < ' ' || each > '~'; }))
      refuse_damaged();
    return text;
  }

  void add_change_of_code(const patch_claim& claim) {
    std::string name = text_of(claim.text);
    if (library != program_name ||
        (claim.of != patch_claim::type::replaced && claim.of != patch_claim::type::hook))
      refuse_damaged();
    if (claim.of == patch_claim::type::hook)
      name = fmt::format("{:#x}", hooks.emplace_back(std::strtoul(name.c_str(), nullptr, 10)));
    functions.push_back({name, "", claim.of});
  }

  void add(const os::elf_note& note) {
    if (note.type != patch_format && note.type != code_patch_format)
      refuse("it has format {}, and this process reads only {} and {}. Use a newer compart", note.type,
             patch_format, code_patch_format);
    patch_claim claim;
    if (note.content.size() != sizeof claim) refuse_damaged();
    std::memcpy(&claim, note.content.data(), sizeof claim);
    const std::string named = text_of(claim.library);
    if (named.empty()) refuse_damaged();
    if (library.empty()) library = named;
    if (library != named) refuse("it is for both {} and {}. Make one file for each library", library, named);
    using type = patch_claim::type;
    if (claim.of == type::versions || claim.of == type::build_ids) {
      std::string& list = claim.of == type::versions ? versions : build_ids;
      list += (list.empty() ? "" : ",") + text_of(claim.text);
      if (claim.of == type::build_ids) soname = text_of(claim.function);
      return;
    }
    if (functions.size() == most_patched_functions) refuse_damaged();
    if (note.type == code_patch_format) return add_change_of_code(claim);
    const bool is_unwrapped = claim.of == type::imported || claim.of == type::symbol;
    const std::string name = is_unwrapped ? text_of(claim.text) : text_of(claim.function);
    // A function that came twice would be its own `next`.
    const bool repeated = std::ranges::find(functions, name, &function::name) != functions.end();
    if ((library == program_name ? !is_unwrapped : claim.of != type::function) || repeated) refuse_damaged();
    functions.push_back({name, text_of(claim.text), claim.of});
  }
};

}  // namespace compart::detail
#pragma GCC visibility pop
