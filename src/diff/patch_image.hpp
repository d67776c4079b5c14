#pragma once

#include <map>
#include <optional>

#include "elf_input.hpp"
#include "redirect/plan.hpp"

namespace compart::diff {

namespace plan = detail::plan;

struct destination {
  plan::base of = plan::base::own;
  word value = 0;  // an address in the build that it belongs to, or an offset in the variable
  std::uint32_t variable = 0;
};

// The memory of a patch: pages of the new build, at their own addresses, and what is added after them.
class patch_image {
 public:
  struct page {
    Elf64_Word flags = 0;
    std::string bytes;  // empty while it is all zeros
  };
  struct fixup {
    plan::form as;
    word from;
    destination to;
  };
  struct import {
    const elf_symbol* symbol;
    Elf64_Word type;
    word addend;
    std::optional<destination> unless_found;
  };

  explicit patch_image(const elf_input& source);

  // Takes that much of the new build.
  void keep(address_range range);
  void write(word address, std::string_view bytes);
  // Return the address.
  word append(std::string_view bytes, Elf64_Word flags, std::size_t alignment = 16);
  word slot_for(const elf_symbol& symbol);

  void fix(word place, plan::form as, word from, const destination& to);

  const elf_input& source;
  std::map<word, page> pages;
  std::map<word, fixup> fixups;
  std::map<word, import> imports;  // by the place that the loader fills
  std::map<word, word> frames;     // the entries of .eh_frame, by the start of their code
  std::vector<std::pair<std::string, address_range>> functions;
  std::map<std::string, word> exports;  // functions, for the libraries that are loaded with it

 private:
  page& page_at(word address);

  word end_, slots_;
  Elf64_Word last_flags_ = PF_R | PF_X;
  std::map<const elf_symbol*, word> slot_of_;
};

// An ELF note's bytes.
std::string note_of(std::string_view owner, Elf64_Word type, std::string_view content);

template <class Entry>
std::string_view bytes_of(const std::vector<Entry>& entries) {
  return {reinterpret_cast<const char*>(entries.data()), entries.size() * sizeof(Entry)};
}

// A shared object with these notes and one of the fixups. It runs only once those have been applied.
std::string as_shared_object(patch_image image, const std::string& notes);

}  // namespace compart::diff
