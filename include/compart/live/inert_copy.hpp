#pragma once

#include <compart/live/elf_file.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A shared object that the loader checks as it would the original, but from which it runs no code, and which
// it lets go again.
class inert_copy {
 public:
  explicit inert_copy(std::string_view original) : bytes{original}, original_{original}, file_{original} {
    const std::string_view dynamic = file_.dynamic_section();
    change_each<Elf64_Dyn>(dynamic, dynamic.size() / sizeof(Elf64_Dyn), [](Elf64_Dyn& entry) {
      constexpr Elf64_Sxword ignored = DT_CHECKSUM,
                             that_run[] = {DT_INIT, DT_FINI, DT_INIT_ARRAY, DT_FINI_ARRAY, DT_PREINIT_ARRAY};
      if (std::ranges::find(that_run, entry.d_tag) != std::end(that_run)) entry.d_tag = ignored;
      if (entry.d_tag == DT_FLAGS_1) entry.d_un.d_val &= ~Elf64_Xword{DF_1_NODELETE};
    });
    change_each<Elf64_Sym>(file_.table(DT_SYMTAB), file_.hashed_symbols(), [](Elf64_Sym& symbol) {
      const int type = ELF64_ST_TYPE(symbol.st_info), binding = ELF64_ST_BIND(symbol.st_info);
      symbol.st_info = static_cast<unsigned char>(ELF64_ST_INFO(
          binding == STB_GNU_UNIQUE ? STB_WEAK : binding, type == STT_GNU_IFUNC ? STT_FUNC : type));
    });
    for (const auto& [start, size] : {std::pair{DT_RELA, DT_RELASZ}, std::pair{DT_JMPREL, DT_PLTRELSZ}}) {
      change_each<Elf64_Rela>(file_.table(start), file_.dynamic_entry(size) / sizeof(Elf64_Rela),
                              [](Elf64_Rela& relocation) {
                                if (arch::runs_resolver(relocation)) relocation.r_info = 0;
                              });
    }
  }

  std::string bytes;

 private:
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
