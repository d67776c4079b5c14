#include "module_symbols.hpp"

namespace compart::cli {

module_symbols::module_symbols(module_pointer module) : file{std::move(module)} {
  const auto add_own = [&](std::string_view name, const Elf64_Sym& symbol) {
    if (ELF64_ST_BIND(symbol.st_info) != STB_WEAK && name != "_init" && name != "_fini")
      own_functions.insert(name);
  };
  file->elf().for_each_exported_function([&](std::string_view name, const Elf64_Sym& symbol) {
    exports.insert(name);
    add_own(name, symbol);
    has_cpp_interface |= name.starts_with("_Z") && ELF64_ST_BIND(symbol.st_info) != STB_WEAK;
  });
  if (file->elf().section_named(".symtab").sh_size != 0) file->elf().for_each_function(add_own);
  file->elf().for_each_relocation([&](const Elf64_Rela&, std::string_view name, const Elf64_Sym& symbol) {
    if (symbol.st_shndx == SHN_UNDEF && !name.empty()) imports.insert(name);
  });
}

bool amounts_to_copy(std::size_t shared_functions, std::size_t functions_of_library) {
  constexpr std::size_t more_than_hooks = 16;
  return shared_functions != 0 &&
         (shared_functions >= more_than_hooks || 2 * shared_functions >= functions_of_library);
}

}  // namespace compart::cli
