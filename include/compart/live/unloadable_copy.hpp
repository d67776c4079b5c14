#pragma once

#include <compart/live/elf_file.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A shared object that the loader checks as it would the original, but refuses at its last relocation. By
// then it has found each library and symbol, and has run no constructor, not even of a library that it had to
// load.
class unloadable_copy {
 public:
  explicit unloadable_copy(std::string_view original)
      : bytes{original}, original_{original}, file_{original} {
    const std::size_t plain = count_of(DT_RELASZ), lazy = count_of(DT_PLTRELSZ);
    const std::string_view dynamic = file_.dynamic_section();
    change_each<Elf64_Dyn>(dynamic, dynamic.size() / sizeof(Elf64_Dyn), [&](Elf64_Dyn& entry) {
      constexpr Elf64_Sxword ignored = DT_CHECKSUM,
                             that_run[] = {DT_INIT,       DT_FINI,          DT_INIT_ARRAY,
                                           DT_FINI_ARRAY, DT_PREINIT_ARRAY, DT_NEEDED};
      // With no relocation it does load, and needs no symbol.
      if (plain + lazy == 0 && std::ranges::find(that_run, entry.d_tag) != std::end(that_run))
        entry.d_tag = ignored;
      // The loader would not look at the types of that many.
      if (entry.d_tag == DT_RELACOUNT) entry.d_tag = ignored;
    });
    change_each<Elf64_Sym>(file_.table(DT_SYMTAB), file_.hashed_symbols(), [](Elf64_Sym& symbol) {
      if (ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC)
        symbol.st_info = static_cast<unsigned char>(ELF64_ST_INFO(ELF64_ST_BIND(symbol.st_info), STT_FUNC));
    });
    std::size_t left = plain + lazy;
    for (const auto& [start, count] : {std::pair{DT_RELA, plain}, std::pair{DT_JMPREL, lazy}}) {
      change_each<Elf64_Rela>(file_.table(start), count, [&](Elf64_Rela& relocation) {
        if (arch::runs_resolver(relocation)) relocation.r_info = 0;
        if (--left == 0) relocation.r_info = ELF64_R_INFO(ELF64_R_SYM(relocation.r_info), unknown_type);
      });
    }
  }

  // Whether the loader's complaint is only of that relocation.
  static bool got_to_the_end(std::string_view complaint) {
    return complaint.find(fmt::format("reloc type {:#x}", unknown_type)) != std::string_view::npos;
  }

  std::string bytes;

 private:
  static constexpr Elf64_Word unknown_type = 0xEE;

  [[nodiscard]] std::size_t count_of(Elf64_Sxword size) const {
    return file_.dynamic_entry(size) / sizeof(Elf64_Rela);
  }

  template <class Entry, class Change>
  void change_each(std::string_view table, std::size_t count, Change change) {
    if (count > table.size() / sizeof(Entry)) refuse("its dynamic tables are damaged");
    for (std::size_t index = 0; index < count; ++index) {
      char* place = &bytes[static_cast<std::size_t>(table.data() - original_.data()) + index * sizeof(Entry)];
      Entry entry;
      std::memcpy(&entry, place, sizeof entry);
      change(entry);
      std::memcpy(place, &entry, sizeof entry);
    }
  }

  std::string_view original_;
  elf_file file_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
