#pragma once

#include <elf.h>

#include <vector>

#include <compart/arch/cpu.hpp>
#include <compart/live/refusal.hpp>
#include <compart/os/elf_module.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline std::string in_hexadecimal(std::span<const std::byte> bytes) {
  std::string digits;
  for (const std::byte each : bytes) digits += fmt::format("{:02x}", static_cast<unsigned>(each));
  return digits;
}

// Empty if it has none.
inline std::string build_id_of(const os::elf_module& module) {
  return in_hexadecimal(module.find_note("GNU", NT_GNU_BUILD_ID).content);
}

// A shared object or a program that is not loaded, and may be damaged in any way.
class elf_file {
 public:
  explicit elf_file(std::string_view bytes, bool may_be_program = false)
      : bytes_{std::as_bytes(std::span{bytes})} {
    if (!bytes.starts_with(ELFMAG)) refuse("it is not a shared object");
    const auto header = read<Elf64_Ehdr>(0);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != arch::elf_machine)
      refuse("it was built for another CPU");
    if ((header.e_type != ET_DYN && !may_be_program) || header.e_phentsize != sizeof(Elf64_Phdr))
      refuse("it is not a shared object");
    // The table of sections comes last, so it shows a file that was cut anywhere.
    (void)part(header.e_shoff, std::size_t{header.e_shnum} * header.e_shentsize);
    (void)part(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
    for (std::size_t index = 0; index < header.e_phnum; ++index) {
      segments_.push_back(read<Elf64_Phdr>(header.e_phoff + index * sizeof(Elf64_Phdr)));
      (void)part(segments_.back().p_offset, segments_.back().p_filesz);
    }
    read_dynamic_entries();
  }

  template <class Visit>
  void for_each_note(std::string_view owner, Visit visit) const {
    for (const Elf64_Phdr& each : segments_) {
      if (each.p_type == PT_NOTE &&
          !os::for_each_note(part(each.p_offset, each.p_filesz), each.p_align, owner, visit))
        refuse("its notes are damaged");
    }
  }

  // Calls visit(name, symbol) for each entry of its symbol tables.
  template <class Visit>
  void for_each_symbol(Visit visit) const {
    const auto header = read<Elf64_Ehdr>(0);
    int tables = 0;
    for (std::size_t index = 0; index < header.e_shnum; ++index) {
      const Elf64_Shdr table = section(index);
      if (table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM) continue;
      // ELF allows one of each kind. Thousands that cover the same bytes would take hours to read.
      if (++tables > 2) refuse("it has more than two symbol tables");
      const auto names = part(section(table.sh_link).sh_offset, section(table.sh_link).sh_size);
      for (std::size_t offset = 0; offset + sizeof(Elf64_Sym) <= table.sh_size; offset += sizeof(Elf64_Sym)) {
        const auto symbol = read<Elf64_Sym>(table.sh_offset + offset);
        if (symbol.st_name >= names.size()) continue;
        const auto* name = reinterpret_cast<const char*>(names.data()) + symbol.st_name;
        visit(std::string_view{name, strnlen(name, names.size() - symbol.st_name)}, symbol);
      }
    }
  }

  template <class Visit>
  void for_each_function(Visit visit) const {
    for_each_symbol([&](std::string_view name, const Elf64_Sym& symbol) {
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF) visit(name, symbol);
    });
  }

  // Calls visit(name, symbol) for each one that the loader can find in it. That needs no sections.
  template <class Visit>
  void for_each_export(Visit visit) const {
    const auto symbols = table(DT_SYMTAB), names = table(DT_STRTAB);
    const std::size_t count = hashed_symbols();
    for (std::size_t index = 1; index < count; ++index) {
      const auto symbol = item<Elf64_Sym>(symbols, index);
      if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) != STB_LOCAL)
        visit(text_at(names, symbol.st_name), symbol);
    }
  }

  template <class Visit>
  void for_each_exported_function(Visit visit) const {
    for_each_export([&](std::string_view name, const Elf64_Sym& symbol) {
      if (is_defined_function(symbol)) visit(name, symbol);
    });
  }

  // Calls visit(relocation, name, symbol) for each one that the loader applies, but for packed ones.
  template <class Visit>
  void for_each_relocation(Visit visit) const {
    const auto symbols = table(DT_SYMTAB), names = table(DT_STRTAB);
    for (const auto& [start, size] : {std::pair{DT_RELA, DT_RELASZ}, std::pair{DT_JMPREL, DT_PLTRELSZ}}) {
      const auto relocations = table(start);
      const std::size_t count = dynamic_entry(size) / sizeof(Elf64_Rela);
      for (std::size_t index = 0; index < count; ++index) {
        const auto relocation = item<Elf64_Rela>(relocations, index);
        const auto symbol = item<Elf64_Sym>(symbols, ELF64_R_SYM(relocation.r_info));
        visit(relocation, text_at(names, symbol.st_name), symbol);
      }
    }
  }

  // All zeros if it has none of that name.
  [[nodiscard]] Elf64_Shdr section_named(std::string_view name) const {
    const auto header = read<Elf64_Ehdr>(0);
    for (std::size_t index = 0; index < header.e_shnum; ++index) {
      const Elf64_Shdr names = section(header.e_shstrndx), each = section(index);
      if (text_at(as_text(part(names.sh_offset, names.sh_size)), each.sh_name) == name) return each;
    }
    return {};
  }

  // What would be loaded from the address to the end of its segment. Empty if nothing would.
  [[nodiscard]] std::string_view loaded_from(Elf64_Addr address) const {
    for (const Elf64_Phdr& each : segments_) {
      const std::size_t offset = address - each.p_vaddr;
      if (address != 0 && each.p_type == PT_LOAD && offset < each.p_filesz)
        return as_text(part(each.p_offset + offset, each.p_filesz - offset));
    }
    return {};
  }

  // As the file numbers addresses.
  [[nodiscard]] address_range extent() const {
    dl_phdr_info headers{};
    headers.dlpi_phdr = segments_.data();
    headers.dlpi_phnum = static_cast<Elf64_Half>(segments_.size());
    return os::elf_module{headers}.extent();
  }

  // In hexadecimal; empty if it has none.
  [[nodiscard]] std::string build_id() const {
    std::string digits;
    for_each_note("GNU", [&](const os::elf_note& note) {
      if (note.type == NT_GNU_BUILD_ID) digits = in_hexadecimal(note.content);
    });
    return digits;
  }

  static bool is_defined_function(const Elf64_Sym& symbol) {
    const int type = ELF64_ST_TYPE(symbol.st_info);
    return (type == STT_FUNC || type == STT_GNU_IFUNC) && symbol.st_shndx != SHN_UNDEF;
  }

  // Some libraries can be run too, so a PT_INTERP does not tell.
  [[nodiscard]] bool is_library() const {
    return read<Elf64_Ehdr>(0).e_type == ET_DYN && (dynamic_entry(DT_FLAGS_1) & DF_1_PIE) == 0;
  }

  // Empty if it has none.
  [[nodiscard]] std::string soname() const {
    const Elf64_Xword name = dynamic_entry(DT_SONAME);
    return std::string{name != 0 ? text_at(table(DT_STRTAB), name).substr(0, NAME_MAX) : ""};
  }

  // Of a tag such as DT_NEEDED or DT_RUNPATH.
  [[nodiscard]] std::vector<std::string_view> dynamic_texts(Elf64_Sxword tag) const {
    const auto names = table(DT_STRTAB);
    std::vector<std::string_view> texts;
    for (const Elf64_Dyn& each : dynamic_) {
      if (each.d_tag == tag) texts.push_back(text_at(names, each.d_un.d_val));
    }
    return texts;
  }

  // Zero if it has none.
  [[nodiscard]] Elf64_Xword dynamic_entry(Elf64_Sxword tag) const {
    for (const Elf64_Dyn& each : dynamic_) {
      if (each.d_tag == tag) return each.d_un.d_val;
    }
    return 0;
  }

 private:
  friend class unloadable_copy;

  [[nodiscard]] std::string_view dynamic_section() const {
    const auto found = std::ranges::find(segments_, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
    return found != segments_.end()
               ? loaded_from(found->p_vaddr).substr(0, dynamic_.size() * sizeof(Elf64_Dyn))
               : "";
  }

  [[nodiscard]] std::span<const std::byte> part(std::size_t offset, std::size_t size) const {
    if (offset > bytes_.size() || size > bytes_.size() - offset) refuse("it is truncated");
    return bytes_.subspan(offset, size);
  }

  template <class T>
  [[nodiscard]] T read(std::size_t offset) const {
    T value;
    std::memcpy(&value, part(offset, sizeof value).data(), sizeof value);
    return value;
  }

  template <class T>
  [[nodiscard]] static T item(std::string_view table, std::size_t index) {
    if (index >= table.size() / sizeof(T)) refuse("its dynamic tables are damaged");
    T value;
    std::memcpy(&value, table.data() + index * sizeof value, sizeof value);
    return value;
  }

  // With no limit, many names that never end would take hours to read.
  [[nodiscard]] static std::string_view text_at(std::string_view names, std::size_t offset) {
    if (offset >= names.size()) return {};
    const char* text = names.data() + offset;
    return {text, strnlen(text, std::min<std::size_t>(names.size() - offset, PATH_MAX))};
  }

  static std::string_view as_text(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  [[nodiscard]] Elf64_Shdr section(std::size_t index) const {
    return read<Elf64_Shdr>(read<Elf64_Ehdr>(0).e_shoff + index * sizeof(Elf64_Shdr));
  }

  [[nodiscard]] std::string_view table(Elf64_Sxword tag) const { return loaded_from(dynamic_entry(tag)); }

  // Only the hash table says where the dynamic symbols end.
  [[nodiscard]] std::size_t hashed_symbols() const {
    const auto hash = table(DT_GNU_HASH);
    if (hash.empty()) return table(DT_HASH).empty() ? 0 : item<Elf64_Word>(table(DT_HASH), 1);
    const auto number = [&](std::size_t index) -> std::size_t { return item<Elf64_Word>(hash, index); };
    const std::size_t buckets = 4 + 2 * number(2), chains = buckets + number(0), first = number(1);
    std::size_t last = 0;
    for (std::size_t index = buckets; index < chains; ++index) last = std::max(last, number(index));
    if (last == 0 || last < first) return 0;
    while ((number(chains + last - first) & 1) == 0) ++last;
    return last + 1;
  }

  void read_dynamic_entries() {
    const auto dynamic = std::ranges::find(segments_, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
    for (std::size_t index = 0; dynamic != segments_.end() && index < dynamic->p_filesz / sizeof(Elf64_Dyn);
         ++index) {
      const auto entry = read<Elf64_Dyn>(dynamic->p_offset + index * sizeof(Elf64_Dyn));
      if (entry.d_tag == DT_NULL) break;
      dynamic_.push_back(entry);
    }
  }

  std::span<const std::byte> bytes_;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Dyn> dynamic_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
