#pragma once

#include <compart/runtime/sonames.hpp>
#include <compart/start/coverage.hpp>
#include <compart/start/stubs.hpp>

// Brings the imports that the loader has bound already in line with what it would answer now. Everything here
// needs the registry's mutex.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A report needs libunwind, which imports liblzma.
inline bool is_unwinder(const os::dynamic_symbols& module) {
  return name_for_soname(module.soname()) == "unwind";
}
// These pass libraries their own records.
inline bool is_plug_in(const os::dynamic_symbols& module) {
  return std::string_view{module.soname()}.starts_with("compart-");
}

class import_binder {
 public:
  import_binder(const library& owner, const os::dynamic_symbols& exports, const os::dynamic_symbols& user)
      : owner_{owner}, exports_{exports}, user_{user}, writer_{user.module()} {}

  [[gnu::cold]] void bind_all() {
    const bool is_library = user_.module().base() == exports_.module().base();
    if (is_library && owner_.is_described) return;
    const bool goes_round =
        !is_library &&
        (is_unwinder(user_) || (!owner_.is_described && (is_plug_in(user_) || is_exempt(user_.module()))));
    const bool has_old_versions = owner_.is_described && describes_old_versions();
    user_.for_each_import([&](const import& imported) {
      const bool is_call = arch::may_be_lazy(*imported.relocation);
      if (is_library && is_call) return;
      if (goes_round) return bind_round_gate(imported);
      if (is_call && imported.is_own && ELF64_ST_BIND(imported.symbol->st_info) == STB_WEAK)
        return bind_own_instance(imported);
      if (has_old_versions && bind_old_version(imported)) return;
      bind_by_value(imported);
    });
  }

 private:
  using import = os::dynamic_symbols::import;

  [[nodiscard]] bool leads_to_library(const import& imported) const {
    return owner_.compartment.code.contains(imported.target()) ||
           (owner_.named != nullptr && owner_.named->behind(imported.target()) != nullptr);
  }
  [[nodiscard]] bool is_unbound(const import& imported) const {
    return arch::may_be_lazy(*imported.relocation) && user_.module().extent().contains(imported.target());
  }
  [[nodiscard]] word target_of(const import& imported) const {
    const named_function* function =
        owner_.named != nullptr ? owner_.named->behind(imported.target()) : nullptr;
    return function != nullptr ? function->target : imported.target();
  }

  // The address tells which version the loader chose, and that it chose this library at all.
  void bind_by_value(const import& imported) {
    if (!leads_to_library(imported)) return;
    const word target = target_of(imported);
    exports_.for_each_definition(imported.name, [&](const Elf64_Sym& symbol) {
      if (exports_.address_for(symbol) != target) return;
      const slot* described = exports_.is_old(symbol) ? nullptr : slot_named(owner_, imported.name);
      if (described != nullptr && (is_exempt(imported.name) || is_exempt(user_.module()))) return;
      writer_.store(imported.slot, described != nullptr ? described->gate
                                                        : os::loaders_symbols::answer_for(exports_, symbol));
    });
  }

  void bind_round_gate(const import& imported) {
    if (leads_to_library(imported)) return writer_.store(imported.slot, target_of(imported));
    const slot* described = slot_named(owner_, imported.name);
    const bool is_gated = described != nullptr && imported.target() == described->gate;
    const Elf64_Sym* symbol = !imported.is_own && (is_gated || is_unbound(imported))
                                  ? exports_.exported_function(imported.name)
                                  : nullptr;
    if (symbol != nullptr) writer_.store(imported.slot, exports_.address_for(*symbol));
  }

  // An inline function or a template's instance is as much this module's code as the library's.
  void bind_own_instance(const import& imported) {
    if (!std::string_view{imported.name}.starts_with("_Z")) return bind_by_value(imported);
    if (leads_to_library(imported) ||
        (is_unbound(imported) && exports_.exported_function(imported.name) != nullptr))
      writer_.store(imported.slot, user_.address_for(*imported.symbol));
  }

  [[nodiscard]] bool describes_old_versions() const {
    const std::span<const Elf64_Sym> all = exports_.all();
    return std::any_of(all.begin(), all.end(), [&](const Elf64_Sym& each) {
      return os::dynamic_symbols::defines(each) && exports_.is_old(each) &&
             slot_named(owner_, exports_.name_of(each)) != nullptr;
    });
  }

  // A gate has no version, so the loader gives it for every one. It leads to the default.
  bool bind_old_version(const import& imported) {
    bool is_old = false;
    exports_.for_each_definition(imported.name, [&](const Elf64_Sym& symbol) {
      const char* version = exports_.is_old(symbol) ? user_.version_of(imported) : nullptr;
      if (version == nullptr || !exports_.has_version(symbol, version)) return;
      writer_.store(imported.slot, os::loaders_symbols::answer_for(exports_, symbol));
      is_old = true;
    });
    return is_old;
  }

  const library& owner_;
  const os::dynamic_symbols &exports_, &user_;
  os::module_writer writer_;
};

// Visits each function of the library that a module imports and `has_description` denies.
template <class Test, class Visit>
void for_each_undescribed_import(const os::dynamic_symbols& exports, const os::elf_module& user,
                                 Test has_description, Visit visit) {
  if (user.base() == exports.module().base() || is_loaded_by_compart(user) || is_exempt(user)) return;
  os::dynamic_symbols{user}.for_each_import([&](const os::dynamic_symbols::import& imported) {
    if (!imported.is_own && exports.exported_function(imported.name) != nullptr &&
        !is_exempt(imported.name) && !has_description(imported.name))
      visit(imported.name);
  });
}

// Empty if there are none.
[[gnu::cold]] inline os::text<400> undescribed_imports(const library& owner, const os::elf_module& user) {
  os::text<400> names;
  const os::dynamic_symbols exports{os::module_containing(owner.compartment.code.data())};
  for_each_undescribed_import(
      exports, user,
      [&](const char* name) {
        return slot_named(owner, name) != nullptr ||
               is_standard_template(*exports.exported_function(name), name);
      },
      [&](const char* name) { names.add("{}{}", names.size() != 0 ? ", " : "", name); });
  return names;
}

[[gnu::cold]] inline void warn_of_refusals(const library& owner, const os::elf_module& user) {
  const compartment& front = owner.current.load()->copies.front()->compartment;
  if (front.remote == nullptr) return;
  const auto names = undescribed_imports(owner, user);
  if (names.size() == 0 || !is_news(owner.compartment.code.begin, user.base())) return;
  os::say(
      "{} runs in {}, so a call to a function with no description will end the program. {} "
      "imports {}.",
      owner.name, place_of(front.kind), user.path(), names.c_str());
}

}  // namespace compart::detail
#pragma GCC visibility pop
