#pragma once

#include <elfutils/libdwfl.h>

#include <compart/live/refusal.hpp>
#include <compart/os/memory.hpp>
#include <memory>
#include <span>
#include <vector>

namespace compart::diff {

using detail::address_range;
using detail::refuse;
using detail::word;

struct elf_section {
  std::string name;
  address_range range;
  Elf64_Word type;
  bool is_code, is_writable;  // once the loader has finished

  [[nodiscard]] bool is_for_unwinding() const {
    return name.starts_with(".eh_frame") || name == ".gcc_except_table";
  }
  [[nodiscard]] bool holds_data() const {
    return !is_code && !is_for_unwinding() && (type == SHT_PROGBITS || type == SHT_NOBITS);
  }
};

struct elf_symbol {
  std::string name;
  std::string file;               // the source of a local one
  std::string version, provider;  // of an import
  address_range range;
  int type = STT_NOTYPE, binding = STB_GLOBAL;
  bool is_defined = false;
};

struct elf_relocation {
  word place;
  Elf64_Word type;
  const elf_symbol* symbol;  // may be null
  word addend;
};

// An executable or a shared library, with the symbols and debug information that can be found for it.
class elf_input {
 public:
  elf_input(std::string file, const std::string& debug_folder);

  // Fewer where the rest are zeros that the file leaves out.
  [[nodiscard]] std::string_view bytes(address_range range) const;
  [[nodiscard]] word word_at(word address) const;
  // Each is null if there is none.
  [[nodiscard]] const elf_section* section_at(word address) const;
  [[nodiscard]] const elf_section* section_named(std::string_view name) const;
  [[nodiscard]] Elf64_Phdr segment(Elf64_Word type) const;
  [[nodiscard]] address_range extent() const;
  [[nodiscard]] Elf* elf() const { return elf_; }
  [[nodiscard]] Dwfl_Module* module() const { return module_; }

  const std::string path;
  std::string build_id, soname, search_path;
  std::vector<std::string> needed;
  bool has_fixed_address = false, is_library = false, is_from_clang = false;
  std::vector<word> start_up_code;  // that the header and the dynamic entries name
  std::vector<Elf64_Phdr> segments;
  std::vector<elf_section> sections;
  std::vector<elf_symbol> symbols, dynamic_symbols;
  std::vector<elf_relocation> relocations;

 private:
  void open(const std::string& debug_folder);
  void read_sections();
  void read_dynamic_symbols(Elf_Scn* section);
  void read_versions(Elf_Scn* numbers, Elf_Scn* wanted);
  void read_relocations(Elf_Scn* section);
  void read_packed_relocations(address_range table);
  void read_symbols();

  std::string debug_path_;
  char* debug_path_pointer_ = nullptr;
  Dwfl_Callbacks callbacks_{};
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_{nullptr, dwfl_end};
  Dwfl_Module* module_ = nullptr;
  Elf* elf_ = nullptr;
  std::string_view content_;
};

}  // namespace compart::diff
