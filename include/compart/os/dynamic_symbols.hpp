#pragma once

#include <link.h>

#include <algorithm>
#include <cstring>
#include <span>

#include <compart/os/module_writer.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

constexpr Elf32_Word symbol_hash(const char* name) {
  Elf32_Word hash = 5381;
  for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
  return hash;
}

// What a module exports and imports.
class dynamic_symbols {
 public:
  [[gnu::cold]] explicit dynamic_symbols(const elf_module& module) : module_{module} {
    symbols_ = table<Elf64_Sym>(DT_SYMTAB);
    // The loader may have been given a changed copy, which has the original's address before it.
    if (symbols_ != nullptr && !module.extent().contains(symbols_))
      symbols_ = reinterpret_cast<const Elf64_Sym* const*>(symbols_)[-1];
    names_ = table<char>(DT_STRTAB);
    gnu_hash_ = table<Elf32_Word>(DT_GNU_HASH);
    classic_hash_ = table<Elf32_Word>(DT_HASH);
  }

  // The function that the module itself defines under this name, if any, in its default version. dlsym would
  // search its dependencies too, and may not be called while the module list is locked.
  [[nodiscard, gnu::cold]] const Elf64_Sym* exported_function(const char* name, int type = STT_FUNC) const {
    const Elf64_Sym* found = nullptr;
    for_each_definition(
        name, [&](const Elf64_Sym& each) { found = found == nullptr || is_old(*found) ? &each : found; },
        type);
    return found;
  }

  // By the hash table's Bloom filter, which rules most names out at once.
  [[nodiscard]] bool may_export(Elf32_Word hash) const {
    if (gnu_hash_ == nullptr) return true;
    const word bits = word{1} << hash % 64 | word{1} << (hash >> gnu_hash_[3]) % 64;
    const auto* filter = reinterpret_cast<const word*>(gnu_hash_ + 4);
    return gnu_hash_[0] != 0 && (filter[hash / 64 & (gnu_hash_[2] - 1)] & bits) == bits;
  }

  // Each version of it.
  template <class Visit>
  void for_each_definition(const char* name, Visit visit, int type = STT_FUNC) const {
    const auto [first, last] = candidates(name);
    for (const Elf64_Sym& symbol : std::span{symbols_ + first, symbols_ + last}) {
      if (defines(symbol, type) && std::strcmp(name_of(symbol), name) == 0) visit(symbol);
    }
  }

  // As the linker wrote them.
  [[nodiscard, gnu::cold]] std::span<const Elf64_Sym> all() const {
    if (gnu_hash_ == nullptr) return {symbols_, candidates("").last};
    const std::span buckets{gnu_buckets(), gnu_hash_[0]};
    const std::size_t highest = buckets.empty() ? 0 : *std::max_element(buckets.begin(), buckets.end());
    return {symbols_, highest != 0 ? chain_from(highest).last : gnu_hash_[1]};
  }
  [[nodiscard]] std::size_t index_of(const Elf64_Sym& symbol) const {
    return static_cast<std::size_t>(&symbol - symbols_);
  }
  [[nodiscard]] const char* name_of(const Elf64_Sym& symbol) const { return names_ + symbol.st_name; }
  [[nodiscard]] const elf_module& module() const { return module_; }

  static bool defines(const Elf64_Sym& symbol, int type = STT_FUNC) {
    const int found = ELF64_ST_TYPE(symbol.st_info);
    return symbol.st_shndx != SHN_UNDEF && (found == STT_GNU_IFUNC ? STT_FUNC : found) == type;
  }

  // An indirect function's symbol is the code that chooses it.
  [[nodiscard]] word address_for(const Elf64_Sym& symbol) const {
    const word address = module_.base() + symbol.st_value;
    return ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC ? reinterpret_cast<word (*)()>(address)() : address;
  }

  // Whether only programs that were linked to an earlier release get it.
  [[nodiscard]] bool is_old(const Elf64_Sym& symbol) const {
    const auto* numbers = table<Elf64_Half>(DT_VERSYM);
    return numbers != nullptr && (numbers[index_of(symbol)] & hidden_version) != 0;
  }

  [[nodiscard, gnu::cold]] bool has_version(const Elf64_Sym& symbol, const char* version) const {
    word next = address_of(table<Elf64_Verdef>(DT_VERDEF));
    for (word left = entry(DT_VERDEFNUM); left != 0; --left) {
      const auto* each = reinterpret_cast<const Elf64_Verdef*>(next);
      if (each->vd_ndx == (table<Elf64_Half>(DT_VERSYM)[index_of(symbol)] & ~hidden_version))
        return std::strcmp(names_ + reinterpret_cast<const Elf64_Verdaux*>(next + each->vd_aux)->vda_name,
                           version) == 0;
      next += each->vd_next;
    }
    return false;
  }

  // The name that other modules ask for it by.
  [[nodiscard]] std::string_view soname() const {
    return entry(DT_SONAME) != 0 ? names_ + entry(DT_SONAME) : file_name(module_.path());
  }

  [[nodiscard]] bool needs(std::string_view library) const {
    for (const Elf64_Dyn* next = find_entry(DT_NEEDED); next != nullptr && next->d_tag != DT_NULL; ++next) {
      if (next->d_tag == DT_NEEDED && names_ + next->d_un.d_val == library) return true;
    }
    return false;
  }

  struct import {
    const char* name;
    word* slot;
    bool is_own;      // the module imports a function of its own
    word own_object;  // zero unless it does that with data
    const Elf64_Sym* symbol;
    const Elf64_Rela* relocation;

    // ASan may take the slot for padding, where a module that it did not build defines a variable.
    [[nodiscard, gnu::no_sanitize_address]] word target() const { return *slot; }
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

  // The imports that only its PLT uses, which lie together.
  [[nodiscard]] address_range slots_for_calls() const {
    word first = ~word{0}, end = 0;
    for (const Elf64_Rela& each : relocations(DT_JMPREL, DT_PLTRELSZ)) {
      first = std::min(first, each.r_offset);
      end = std::max(end, each.r_offset + sizeof(word));
    }
    return end != 0 ? address_range{module_.base() + first, end - first} : address_range{};
  }

  [[nodiscard]] bool is_read_only(const import& imported) const {
    return module_.sealed_pages().contains(imported.slot);
  }

  [[gnu::cold]] void rebind(const import& imported, word function) const {
    module_writer{module_}.store(imported.slot, function);
  }

  struct substitute {
    template <class Function>
    substitute(const char* symbol, Function* ours) : name{symbol}, function{reinterpret_cast<word>(ours)} {}
    const char* name;
    word function;
  };

  // Of functions that the module takes from others.
  [[gnu::cold]] void rebind(std::initializer_list<substitute> substitutes) const {
    module_writer writer{module_};
    for_each_import([&](const import& imported) {
      for (const substitute& each : substitutes) {
        if (!imported.is_own && *imported.name == *each.name && std::strcmp(imported.name, each.name) == 0)
          writer.store(imported.slot, each.function);
      }
    });
  }

 private:
  friend class loaders_symbols;
  static constexpr unsigned hidden_version = 0x8000;

  [[gnu::cold, gnu::noinline]] void visit_imports(void (*visit)(void*, const import&), void* context) const {
    for (const auto& relocations : {relocations(DT_RELA, DT_RELASZ), relocations(DT_JMPREL, DT_PLTRELSZ)}) {
      for (const Elf64_Rela& relocation : relocations) {
        if (!arch::stores_symbol_address(relocation)) continue;
        const Elf64_Sym& symbol = symbols_[ELF64_R_SYM(relocation.r_info)];
        visit(context,
              {names_ + symbol.st_name, reinterpret_cast<word*>(module_.base() + relocation.r_offset),
               defines(symbol), defines(symbol, STT_OBJECT) ? module_.base() + symbol.st_value : 0, &symbol,
               &relocation});
      }
    }
  }

  [[nodiscard]] Elf64_Dyn* find_entry(Elf64_Sxword tag) const {
    auto* next = reinterpret_cast<Elf64_Dyn*>(module_.segment(PT_DYNAMIC).begin);
    for (; next != nullptr && next->d_tag != DT_NULL; ++next) {
      if (next->d_tag == tag) return next;
    }
    return nullptr;
  }

  [[nodiscard]] word entry(Elf64_Sxword tag) const {
    const Elf64_Dyn* found = find_entry(tag);
    return found != nullptr ? found->d_un.d_val : 0;
  }

  // The loader relocates the entries in place unless they are read-only, as the vDSO's are.
  [[nodiscard]] word bias_of_entries() const { return module_.is_writable(PT_DYNAMIC) ? 0 : module_.base(); }

  template <class T>
  [[nodiscard]] const T* table(Elf64_Sxword tag) const {
    const word address = entry(tag);
    // It leaves those for versions alone, and a copy of the symbols may lie anywhere.
    if (tag == DT_SYMTAB) return reinterpret_cast<const T*>(address != 0 ? address + bias_of_entries() : 0);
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
    const Elf32_Word hash = symbol_hash(name);
    const std::size_t first = !may_export(hash) ? 0 : gnu_buckets()[hash % gnu_hash_[0]];
    return first != 0 ? chain_from(first) : indices{};
  }

  // The header has the number of buckets, the first symbol that is hashed, and the words of the filter.
  [[nodiscard]] const Elf32_Word* gnu_buckets() const {
    return gnu_hash_ + 4 + 2 * std::size_t{gnu_hash_[2]};
  }

  [[nodiscard]] indices chain_from(std::size_t first) const {
    const Elf32_Word* chains = gnu_buckets() + gnu_hash_[0];
    std::size_t last = first;
    while ((chains[last - gnu_hash_[1]] & 1) == 0) ++last;
    return {first, last + 1};
  }

  elf_module module_;
  const Elf64_Sym* symbols_;
  const char* names_;
  const Elf32_Word* gnu_hash_;
  const Elf32_Word* classic_hash_;
};

// For a module of another namespace, which for_each_module does not show.
[[gnu::cold]] inline std::string_view soname_in(const link_map& module) {
  word names = 0, offset = 0;
  for (const Elf64_Dyn* each = module.l_ld; each != nullptr && each->d_tag != DT_NULL; ++each) {
    if (each->d_tag == DT_STRTAB) names = each->d_un.d_ptr;
    if (each->d_tag == DT_SONAME) offset = each->d_un.d_val;
  }
  if (offset == 0) return file_name(module.l_name);
  return reinterpret_cast<const char*>(names + offset + (names < module.l_addr ? module.l_addr : 0));
}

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
#define COMPART_DETAIL_EXPORT(name, definition) COMPART_DETAIL_EXPORT_AS(name, decltype(name), definition)
#define COMPART_DETAIL_EXPORT_AS(name, type, definition)                                   \
  extern "C" [[gnu::weak, gnu::visibility("default"), gnu::alias(#definition)]] type name; \
  COMPART_DETAIL_PROTECT(name)

// The loader warns if a program without PIE takes the address of a protected function, so a preload library
// is linked with -Bsymbolic-functions instead.
#ifdef COMPART_DETAIL_PRELOAD
#define COMPART_DETAIL_PROTECT(name) static_assert(true)
#else
#define COMPART_DETAIL_PROTECT(name) asm(".protected " #name)
#endif
