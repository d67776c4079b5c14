#pragma once

#include <link.h>

#include <algorithm>
#include <cstring>
#include <span>

#include <compart/os/elf_module.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

// What a module exports and imports.
class dynamic_symbols {
 public:
  [[gnu::cold]] explicit dynamic_symbols(const elf_module& module) : module_{module} {
    symbols_ = table<Elf64_Sym>(DT_SYMTAB);
    names_ = table<char>(DT_STRTAB);
    gnu_hash_ = table<Elf32_Word>(DT_GNU_HASH);
    classic_hash_ = table<Elf32_Word>(DT_HASH);
  }

  // The function that the module itself defines under this name, if any. dlsym would search its
  // dependencies too, and may not be called while the module list is locked.
  [[nodiscard, gnu::cold]] const Elf64_Sym* exported_function(const char* name, int type = STT_FUNC) const {
    const auto [first, last] = candidates(name);
    for (const Elf64_Sym& symbol : std::span{symbols_ + first, symbols_ + last}) {
      if (defines(symbol, type) && std::strcmp(names_ + symbol.st_name, name) == 0) return &symbol;
    }
    return nullptr;
  }

  // The name that other modules ask for it by.
  [[nodiscard]] std::string_view soname() const {
    return entry(DT_SONAME) != 0 ? names_ + entry(DT_SONAME) : file_name(module_.path());
  }

  struct import {
    const char* name;
    word* slot;
    word own_definition;  // zero unless the module imports a function of its own
    word own_object;      // the same for data
    const Elf64_Rela* relocation;
  };

  // Null if it asks for none.
  [[nodiscard]] const char* version_of(const import& imported) const {
    const auto* numbers = table<Elf64_Half>(DT_VERSYM);
    word file = address_of(table<Elf64_Verneed>(DT_VERNEED));
    for (word files = numbers != nullptr ? entry(DT_VERNEEDNUM) : 0; files != 0; --files) {
      const auto* needed = reinterpret_cast<const Elf64_Verneed*>(file);
      word next = file + needed->vn_aux;
      for (unsigned count = 0; count < needed->vn_cnt; ++count) {
        const auto* version = reinterpret_cast<const Elf64_Vernaux*>(next);
        if (version->vna_other == numbers[ELF64_R_SYM(imported.relocation->r_info)])
          return names_ + version->vna_name;
        next += version->vna_next;
      }
      file += needed->vn_next;
    }
    return nullptr;
  }

  template <class Visit>
  void for_each_import(Visit visit) const {
    visit_imports([](void* context, const import& each) { (*static_cast<Visit*>(context))(each); }, &visit);
  }

  // The loader leaves the last, partial page of RELRO writable.
  [[nodiscard]] bool is_read_only(const import& imported) const {
    const address_range relro = module_.segment(PT_GNU_RELRO);
    const word slot = address_of(imported.slot);
    return slot >= relro.begin && slot < round_down(relro.end(), arch::page_size);
  }

  [[gnu::cold]] void rebind(const import& imported, word function) const {
    if (*imported.slot == function) return;
    if (is_read_only(imported)) {
      const unsealed writable{imported.slot, sizeof(word)};
      __atomic_store_n(imported.slot, function, __ATOMIC_RELEASE);
    } else {
      __atomic_store_n(imported.slot, function, __ATOMIC_RELEASE);
    }
  }

  struct substitute {
    template <class Function>
    substitute(const char* symbol, Function* ours) : name{symbol}, function{reinterpret_cast<word>(ours)} {}
    const char* name;
    word function;
  };

  // Of functions that the module takes from others.
  [[gnu::cold]] void rebind(std::initializer_list<substitute> substitutes) const {
    for_each_import([&](const import& imported) {
      for (const substitute& each : substitutes) {
        if (imported.own_definition == 0 && std::strcmp(imported.name, each.name) == 0)
          rebind(imported, each.function);
      }
    });
  }

 private:
  [[gnu::cold, gnu::noinline]] void visit_imports(void (*visit)(void*, const import&), void* context) const {
    for (const auto& relocations : {relocations(DT_RELA, DT_RELASZ), relocations(DT_JMPREL, DT_PLTRELSZ)}) {
      for (const Elf64_Rela& relocation : relocations) {
        if (!arch::stores_symbol_address(relocation)) continue;
        const Elf64_Sym& symbol = symbols_[ELF64_R_SYM(relocation.r_info)];
        visit(context,
              {names_ + symbol.st_name, reinterpret_cast<word*>(module_.base() + relocation.r_offset),
               defines(symbol, STT_FUNC) ? module_.base() + symbol.st_value : 0,
               defines(symbol, STT_OBJECT) ? module_.base() + symbol.st_value : 0, &relocation});
      }
    }
  }

  static bool defines(const Elf64_Sym& symbol, int type) {
    return symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == type;
  }

  [[nodiscard]] word entry(Elf64_Sxword tag) const {
    const auto* next = reinterpret_cast<const Elf64_Dyn*>(module_.segment(PT_DYNAMIC).begin);
    for (; next != nullptr && next->d_tag != DT_NULL; ++next) {
      if (next->d_tag == tag) return next->d_un.d_val;
    }
    return 0;
  }

  template <class T>
  [[nodiscard]] const T* table(Elf64_Sxword tag) const {
    const word address = entry(tag);
    // The loader relocates these entries in place unless they are read-only, as the vDSO's are.
    return reinterpret_cast<const T*>(address != 0 && address < module_.base() ? address + module_.base()
                                                                               : address);
  }

  [[nodiscard]] std::span<const Elf64_Rela> relocations(Elf64_Sxword start, Elf64_Sxword size) const {
    return {table<Elf64_Rela>(start), entry(size) / sizeof(Elf64_Rela)};
  }

  struct indices {
    std::size_t first = 0, last = 0;
  };

  // One chain of the GNU hash table, or every symbol of a module that has only the classic table.
  [[nodiscard]] indices candidates(const char* name) const {
    if (gnu_hash_ == nullptr) return {0, classic_hash_ != nullptr ? classic_hash_[1] : 0};
    const std::size_t bucket_count = gnu_hash_[0], first_hashed = gnu_hash_[1], filter_words = gnu_hash_[2];
    const Elf32_Word* buckets = gnu_hash_ + 4 + 2 * filter_words;
    const Elf32_Word* chains = buckets + bucket_count;
    Elf32_Word hash = 5381;
    for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
    const std::size_t first = bucket_count == 0 ? 0 : buckets[hash % bucket_count];
    if (first == 0) return {};
    std::size_t last = first;
    while ((chains[last - first_hashed] & 1) == 0) ++last;
    return {first, last + 1};
  }

  elf_module module_;
  const Elf64_Sym* symbols_;
  const char* names_;
  const Elf32_Word* gnu_hash_;
  const Elf32_Word* classic_hash_;
};

// What a module's import of the function leads to. A sanitizer defines it in the executable; an executable
// without PIE may have only a stub for it.
[[gnu::cold]] inline void* first_definition(const char* name) {
  void* first = dlsym(RTLD_DEFAULT, name);
  return dynamic_symbols{module_containing(first)}.exported_function(name) != nullptr
             ? first
             : dlsym(RTLD_NEXT, name);
}

}  // namespace compart::detail::os
#pragma GCC visibility pop

// Defines the C symbol `name` as another name for `definition`, an inline function. A weak alias lets the
// start-up check see whether some other definition won. Protected visibility keeps the module's own calls
// here; it is set in assembly because a library's header may already have declared the default.
#define COMPART_DETAIL_EXPORT(name, definition)                                                      \
  extern "C" [[gnu::weak, gnu::visibility("default"), gnu::alias(#definition)]] decltype(name) name; \
  COMPART_DETAIL_PROTECT(name)

// The loader warns if a program without PIE takes the address of a protected function, so a preload library
// is linked with -Bsymbolic-functions instead.
#ifdef COMPART_DETAIL_PRELOAD
#define COMPART_DETAIL_PROTECT(name) static_assert(true)
#else
#define COMPART_DETAIL_PROTECT(name) asm(".protected " #name)
#endif
