#pragma once

#include <compart/os/dynamic_symbols.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

// Changes what the loader answers for a module's functions: to later modules, to lazy imports and to dlsym.
// It works on a copy of the table, since the original may lie among code, which a service may not make
// writable.
class loaders_symbols {
 public:
  [[gnu::cold]] explicit loaders_symbols(const dynamic_symbols& original)
      : original_{original}, copy_{const_cast<Elf64_Sym*>(original.table<Elf64_Sym>(DT_SYMTAB))} {
    const std::span<const Elf64_Sym> symbols = original.all();
    const std::size_t size = round_up(sizeof(word) + symbols.size_bytes(), arch::page_size);
    if (copy_ != symbols.data()) {
      must_protect(pages_ = {address_of(copy_) - sizeof(word), size}, read_write);
      return;
    }
    pages_ = map_filled(size);
    *reinterpret_cast<word*>(pages_.begin) = address_of(symbols.data());
    copy_ = reinterpret_cast<Elf64_Sym*>(pages_.begin + sizeof(word));
    std::copy(symbols.begin(), symbols.end(), copy_);
  }
  loaders_symbols(const loaders_symbols&) = delete;
  loaders_symbols& operator=(const loaders_symbols&) = delete;

  [[gnu::cold]] ~loaders_symbols() {
    must_protect(pages_, PROT_READ);
    module_writer{original_.module()}.store(&original_.find_entry(DT_SYMTAB)->d_un.d_val,
                                            address_of(copy_) - original_.bias_of_entries());
  }

  void redirect(const Elf64_Sym& symbol, word function) {
    Elf64_Sym& changed = copy_[original_.index_of(symbol)];
    changed.st_info = static_cast<unsigned char>(ELF64_ST_INFO(ELF64_ST_BIND(symbol.st_info), STT_FUNC));
    __atomic_store_n(&changed.st_value, function - original_.module().base(), __ATOMIC_RELEASE);
  }

  // What the loader would answer now.
  static word answer_for(const dynamic_symbols& original, const Elf64_Sym& symbol) {
    return original.address_for(original.table<Elf64_Sym>(DT_SYMTAB)[original.index_of(symbol)]);
  }

 private:
  const dynamic_symbols& original_;
  Elf64_Sym* copy_;
  address_range pages_;
};

}  // namespace compart::detail::os
#pragma GCC visibility pop
