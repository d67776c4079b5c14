#pragma once

#include <bit>
#include <compart/gate/named.hpp>
#include <compart/os/executable_pages.hpp>
#include <compart/os/loaders_symbols.hpp>
#include <compart/shims/interpose.hpp>

// Gives each function that a library exports a stub, and has the loader answer with that, or with the gate of
// a described function. Everything here needs the registry's mutex.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constexpr const char* functions_that_return_twice[] = {"setjmp", "_setjmp", "__sigsetjmp",
                                                              "getcontext", "vfork"};

// A C++ library exports its copies of the standard library's templates, and they serve the program's own
// code.
inline bool is_standard_template(const Elf64_Sym& symbol, std::string_view name) {
  if (ELF64_ST_BIND(symbol.st_info) != STB_WEAK || !name.starts_with("_Z")) return false;
  name.remove_prefix(std::min(name.find_first_not_of("NKRO", 2), name.size()));
  return name.starts_with("S") || name.starts_with("9__gnu_cxx");
}

// Null if it has no description.
inline const slot* slot_named(const library& owner, const char* name) {
  for (const slot& each : owner.current.load()->slots) {
    if (std::strcmp(each.name, name) == 0) return &each;
  }
  return nullptr;
}

// Null on failure, with errno set.
[[gnu::cold]] inline const named_exports* make_stubs(const library& owner,
                                                     const os::dynamic_symbols& symbols) {
  const std::span<const Elf64_Sym> all = symbols.all();
  const std::size_t count = all.size() + std::size(functions_that_return_twice);
  const std::size_t code_size = round_up(count * sizeof(arch::export_stub), arch::page_size);
  const address_range pages =
      os::map_filled(code_size + sizeof(named_exports) + count * sizeof(named_function));
  auto* const stubs = reinterpret_cast<arch::export_stub*>(pages.begin);
  auto* const functions = reinterpret_cast<named_function*>(pages.begin + code_size + sizeof(named_exports));
  const named_owner self{owner.compartment.code,
                         offsetof(level, counters) + owner.compartment.index * sizeof(library_counters),
                         &owner};
  const auto* made = new (pages.data() + code_size) named_exports{
      {pages.begin + code_size, pages.size - code_size}, self, self, {functions, count}, {stubs, count}};

  for (std::size_t index = 0; index < count; ++index) stubs[index].lead_to(&functions[index]);
  for (const Elf64_Sym& symbol : all) {
    const char* name = symbols.name_of(symbol);
    if (!os::dynamic_symbols::defines(symbol) || is_standard_template(symbol, name)) continue;
    const gating is = list_contains(process().allow_ungated, name) ? gating::exempt : gating::by_name;
    functions[symbols.index_of(symbol)] = {
        0, symbols.address_for(symbol), &made->owner, {owner.name, name, &owner.home, is}};
  }
  named_function* next = &functions[all.size()];
  for (const char* name : functions_that_return_twice) {
    *next++ = {code_address(arch::compart_enter_named),
               0,
               &made->outsider,
               {owner.name, name, &owner.home, gating::returns_twice}};
  }
  if (os::make_executable({pages.begin, code_size})) return made;
  const os::errno_keeper keeper;
  os::unmap_guarded(pages);
  return nullptr;
}

// A call through the library's import costs nothing more unless it is a tail call.
[[gnu::cold]] inline void watch_returning_twice(const named_exports& named,
                                                const os::dynamic_symbols& symbols) {
  os::module_writer writer{symbols.module()};
  symbols.for_each_import([&](const os::dynamic_symbols::import& imported) {
    if (imported.is_own) return;
    for (std::size_t index = named.functions.size() - std::size(functions_that_return_twice);
         index < named.functions.size(); ++index) {
      named_function& each = named.functions[index];
      if (std::strcmp(each.site.function, imported.name) != 0) continue;
      const bool is_bound = !named.owner.code.contains(imported.target());
      if (each.target == 0)
        each.target = is_bound ? imported.target() : address_of(function_in_libc(imported.name));
      writer.store(imported.slot, address_of(&named.stubs[index]));
    }
  });
}

// Names that have one address get one stub, since a program may compare them.
class first_with_target {
 public:
  explicit first_with_target(const named_exports& named)
      : named_{named},
        size_{std::bit_ceil(2 * named.functions.size())},
        pages_{os::map_filled(size_ * sizeof(std::uint32_t))} {}
  first_with_target(const first_with_target&) = delete;
  first_with_target& operator=(const first_with_target&) = delete;
  ~first_with_target() { os::unmap_guarded(pages_); }

  word stub_for(std::size_t index) {
    auto* const seen = reinterpret_cast<std::uint32_t*>(pages_.begin);
    const named_function& function = named_.functions[index];
    std::size_t place = function.target * arch::encoding_factor >> 32;
    for (;; ++place) {
      std::uint32_t& first = seen[place & (size_ - 1)];
      if (first == 0) first = static_cast<std::uint32_t>(index);
      if (named_.functions[first].target == function.target &&
          named_.functions[first].site.is == function.site.is)
        return address_of(&named_.stubs[first]);
    }
  }

 private:
  const named_exports& named_;
  std::size_t size_;
  address_range pages_;
};

// Again whenever more of the library has been described.
[[gnu::cold]] inline void redirect_exports(const library& owner, const os::dynamic_symbols& symbols,
                                           bool is_gated_already) {
  const named_exports& named = *owner.named;
  const bool needs_only_key = owner.compartment.kind == backend_kind::pkey && !owner.is_described;
  os::loaders_symbols loader{symbols};
  // It ends first, so the records are whole before the loader leads anyone to them.
  const os::unsealed writable{named.pages.data(), named.pages.size};
  watch_returning_twice(named, symbols);
  first_with_target aliases{named};
  for (const Elf64_Sym& symbol : symbols.all()) {
    const std::size_t index = symbols.index_of(symbol);
    named_function& function = named.functions[index];
    if (function.target == 0) continue;
    const bool is_usual = needs_only_key && function.site.is == gating::by_name;
    __atomic_store_n(&function.entry,
                     code_address(is_usual ? arch::compart_enter_named_with_key : arch::compart_enter_named),
                     __ATOMIC_RELAXED);
    if (!is_gated_already) loader.redirect(symbol, aliases.stub_for(index));
  }
  for (const slot& each : owner.current.load()->slots) {
    if (const Elf64_Sym* symbol = symbols.exported_function(each.name)) loader.redirect(*symbol, each.gate);
  }
}

[[gnu::cold]] inline void gate_exports(library& owner, bool is_linked) {
  const bool is_described = !owner.current.load()->slots.empty();
  if (owner.soname == nullptr || (!is_described && !owner.compartment.is_protected())) return;
  const os::dynamic_symbols symbols{os::module_containing(owner.compartment.code.data())};
  const bool is_gated_already = owner.named != nullptr;
  const named_exports* named = is_gated_already ? owner.named : make_stubs(owner, symbols);
  const int error = errno;
  {
    const os::unsealed writable{&owner, sizeof owner};
    owner.is_described = is_described;
    owner.named = named;
    owner.is_linked |= is_linked;
  }
  if (named != nullptr) return redirect_exports(owner, symbols, is_gated_already);
  os::say(
      "the functions of {} that have no description cannot be gated, since no memory can be made executable "
      "({}). Allow memfd_create.",
      owner.name, os::error_name(error));
  if (!is_described) _exit(EXIT_FAILURE);
}

}  // namespace compart::detail
#pragma GCC visibility pop
