#pragma once

#include <compart/shims/jumps.hpp>
#include <compart/start/addresses.hpp>
#include <compart/start/preloads.hpp>
#include COMPART_DETAIL_LOOKUP_STUBS

// Takes the place of a few functions of the C library, for every module and for good. An export would not do,
// since RTLD_DEEPBIND goes round it, and a plug-in's comes too late.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Of one library, or of all.
[[gnu::cold]] inline void check_coverage(const library* only = nullptr) {
  const os::locked lock{process().libraries->mutex};
  for (const library* owner = process().libraries->first; owner != nullptr; owner = owner->next) {
    if (only != nullptr && owner != only) continue;
    if (owner->soname == nullptr || (owner->named == nullptr && !owner->compartment.is_protected())) continue;
    const os::dynamic_symbols exports{os::module_containing(owner->compartment.code.data())};
    os::for_each_module([&](const os::elf_module& module) {
      if (is_loaded_by_compart(module) || !os::is_relocated(module)) return;
      const os::dynamic_symbols symbols{module};
      if (module.base() != exports.module().base()) check_for_copy(*owner, symbols);
      import_binder{*owner, exports, symbols}.bind_all();
      warn_of_refusals(*owner, module);
    });
    if (owner->named == nullptr) continue;
    address_sharer sharer{*owner, exports};
    os::for_each_module([&](const os::elf_module& module) {
      if (module.base() != exports.module().base() && !is_loaded_by_compart(module) &&
          os::is_relocated(module))
        sharer.note_addresses_taken_by(os::dynamic_symbols{module});
    });
    sharer.share();
  }
}

// While it lives, dlsym is only dlsym for this thread.
class looking_at_modules {
 public:
  looking_at_modules() = default;
  looking_at_modules(const looking_at_modules&) = delete;
  looking_at_modules& operator=(const looking_at_modules&) = delete;
  ~looking_at_modules() { this_thread().looks_at_modules = was_; }

 private:
  bool was_ = std::exchange(this_thread().looks_at_modules, true);
  os::errno_keeper keeper_;
  key_opened key_;
};

[[gnu::cold]] inline void check_namespace_of(void* handle) {
  Lmid_t space = LM_ID_BASE;
  const link_map* module = nullptr;
  if (handle == RTLD_DEFAULT || dlinfo(handle, RTLD_DI_LMID, &space) != 0 || space == LM_ID_BASE ||
      dlinfo(handle, RTLD_DI_LINKMAP, &module) != 0)
    return;
  for (const library* each = process().libraries->first; each != nullptr; each = each->next) {
    if (each->soname != nullptr) check_other_namespace(module, {each->name, each->soname, each->is_linked});
  }
  os::for_each_module([&](const os::elf_module& declarer) {
    const module_page* page = page_of(declarer);
    for (const library_declaration* each :
         page != nullptr ? libraries_of(*page) : decltype(libraries_of(*page)){}) {
      if (each->soname != nullptr) check_other_namespace(module, {each->name, each->soname, false});
    }
  });
  for (std::string_view list = gated_sonames(); !list.empty();) {
    os::text<256> soname, name;
    soname.add("{}", take_item(list));
    name.add("{}", name_for_soname(soname.c_str()));
    check_other_namespace(module, {name.c_str(), soname.c_str(), false});
  }
}

inline constinit checked<void*> real_lookups[2], real_dladdr;

// A program cannot use a module that it has loaded without dlsym, so that is where compart learns of it.
extern "C" [[gnu::used]] inline void* compart_before_lookup(void* handle, bool has_version) {
  // Allocators use RTLD_NEXT before anything else works, and compart may hold its mutexes.
  if (handle != RTLD_NEXT && !this_thread().looks_at_modules && this_thread().postponements == 0) {
    const looking_at_modules ours;
    library_registry& registry = *process().libraries;
    check_namespace_of(handle);
    // It may have been there all along, for libunwind alone.
    if (const link_map* asked = nullptr; handle != RTLD_DEFAULT &&
                                         dlinfo(handle, RTLD_DI_LINKMAP, &asked) == 0 &&
                                         os::soname_in(*asked).starts_with("liblzma.") &&
                                         library_at(os::module_containing(asked->l_ld).extent()) == nullptr)
      tell_preloads(os::soname_in(*asked).data());
    if (const std::uint64_t loaded = os::modules_ever_loaded(); registry.modules_seen != loaded) {
      bool is_settled = true;
      os::for_each_module([&](const os::elf_module& module) { is_settled &= os::is_relocated(module); });
      tell_preloads(nullptr);
      if (registry.after_loads != nullptr) registry.after_loads();
      check_coverage();
      if (is_settled) registry.modules_seen = loaded;
    }
  }
  return real_lookups[has_version ? 1 : 0];
}

// Zero unless the loader gives this address for one of the library's functions.
[[gnu::cold]] inline word function_behind(const library& owner, word gate) {
  if (const named_function* function = owner.named->behind(gate)) return function->target;
  if (!owner.is_described) return 0;
  const os::dynamic_symbols symbols{os::module_containing(owner.compartment.code.data())};
  for (const Elf64_Sym& each : symbols.all()) {
    const word target = owner.named->functions[symbols.index_of(each)].target;
    if (target != 0 && os::loaders_symbols::answer_for(symbols, each) == gate) return target;
  }
  return 0;
}

// Programs find a library's file by one of its functions. The loader knows no module for a stub, and no
// longer the names of the functions behind them.
inline int watched_dladdr(const void* address, Dl_info* info) {
  const library* owner = nullptr;
  {
    const key_opened open;
    owner = process().libraries->first;
  }
  for (; owner != nullptr; owner = owner->next) {
    if (owner->named == nullptr) continue;
    if (const word function = function_behind(*owner, address_of(address))) address = bytes_at(function);
    if (owner->compartment.code.contains(address)) break;
  }
  const int found = reinterpret_cast<decltype(&dladdr)>(static_cast<void*>(real_dladdr))(address, info);
  if (found == 0 || owner == nullptr) return found;
  const os::dynamic_symbols symbols{os::module_containing(address)};
  for (const Elf64_Sym& each : symbols.all()) {
    const word start = symbols.module().base() + each.st_value;
    if (!os::dynamic_symbols::defines(each) || address_of(address) - start >= std::max<word>(each.st_size, 1))
      continue;
    info->dli_sname = symbols.name_of(each);
    info->dli_saddr = bytes_at(start);
    break;
  }
  return found;
}

struct watcher {
  template <class Function>
  watcher(const char* symbol, checked<void*>& theirs, Function* function)
      : name{symbol}, real{theirs}, ours{reinterpret_cast<word>(function)} {}
  const char* name;
  checked<void*>& real;
  word ours;
};

// A sanitizer's definitions call the C library's, by addresses that they have already.
[[gnu::cold]] inline void redirect_definitions(const os::dynamic_symbols& definer,
                                               std::span<const watcher> watchers) {
  const auto is_here = [&](const watcher& each) {
    return definer.module().extent().contains(static_cast<void*>(each.real));
  };
  if (std::none_of(watchers.begin(), watchers.end(), is_here)) return;
  os::loaders_symbols loader{definer};
  for (const watcher& each : watchers) {
    definer.for_each_definition(each.name, [&](const Elf64_Sym& symbol) {
      if (definer.address_for(symbol) == address_of(each.real)) loader.redirect(symbol, each.ours);
    });
  }
}

// No mutex of ours may be held.
[[gnu::cold]] inline void watch_c_library() {
  const looking_at_modules ours;
  if (process().libraries->is_watching) return;
  const watcher watchers[] = {{"dlsym", real_lookups[0], arch::compart_dlsym},
                              {"dlvsym", real_lookups[1], arch::compart_dlvsym},
                              {"dladdr", real_dladdr, watched_dladdr},
                              {"longjmp", real_jumps[plain_jump], watched_jump<plain_jump>},
                              {"_longjmp", real_jumps[bsd_jump], watched_jump<bsd_jump>},
                              {"siglongjmp", real_jumps[signal_jump], watched_jump<signal_jump>},
                              {"__longjmp_chk", real_jumps[checked_jump], watched_jump<checked_jump>},
                              {"exit", real_exit, watched_exit}};
  const os::locked lock{process().libraries->mutex};
  if (std::exchange(process().libraries->is_watching, true)) return;
  os::for_each_module([&](const os::elf_module& module) {
    for (const watcher& each : watchers) {
      if (each.real == nullptr) each.real = function_in(module, each.name);
    }
    redirect_definitions(os::dynamic_symbols{module}, watchers);
  });
  os::for_each_module([&](const os::elf_module& module) {
    if (!os::is_relocated(module)) return;
    os::module_writer writer{module};
    os::dynamic_symbols{module}.for_each_import([&](const os::dynamic_symbols::import& imported) {
      for (const watcher& each : watchers) {
        if (imported.target() == address_of(each.real) && std::strcmp(imported.name, each.name) == 0)
          writer.store(imported.slot, each.ours);
      }
    });
  });
}

}  // namespace compart::detail
#pragma GCC visibility pop
