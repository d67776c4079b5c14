#pragma once

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include <filesystem>
#include <map>
#include <memory>

#include <compart/backend/remote.hpp>
#include <compart/fault/signal_chain.hpp>
#include <compart/live/refusal.hpp>
#include <compart/shims/library_imports.hpp>
#include <compart/start/start.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A patch or another build of a library, in memory. It is loaded from a sealed copy, so the bytes that were
// checked are the bytes that run, and a noexec volume does not matter.
class image final : public code_image {
 public:
  image(std::string_view bytes, const std::string& name, const compartment& compartment)
      : file_name_{name + ".so"}, handle_{load(bytes, name), dlclose} {
    link_map* map = nullptr;
    dlinfo(handle_.get(), RTLD_DI_LINKMAP, &map);
    range = os::module_containing(map->l_ld).extent();
    const os::dynamic_symbols symbols{module()};
    symbols.for_each_import([&](const os::dynamic_symbols::import& imported) {
      const std::string_view import_name = imported.name;
      starts_threads |=
          import_name == "pthread_create" || import_name.starts_with("_ZNSt6thread15_M_start_thread");
      // The loader has bound these to the first copy's data, and perhaps round the gates of a plug-in.
      if (imported.own_object != 0 && !is_patch(module())) symbols.rebind(imported, imported.own_object);
      if (imported.is_own) return;
      if (const word gate = gate_named(imported.name)) symbols.rebind(imported, gate);
    });
    rebind_imports(compartment, symbols);
    listed_ = process().loaded_code->add(range, file_name_.c_str());
    if (listed_ == nullptr) refuse("too many patches are loaded");
  }
  image(const image&) = delete;
  image& operator=(const image&) = delete;
  ~image() override { unload(); }

  [[nodiscard]] os::elf_module module() const { return os::module_containing(range.data()); }
  [[nodiscard]] bool is_handed_out() const { return listed_->handed_out; }

  void connect(decltype(patch_services::find) find, const void* context) {
    auto** exported = static_cast<patch_services**>(own_symbol("compart_patch_services"));
    if (exported == nullptr) refuse("it does not export compart_patch_services");
    services_ = *exported;
    *services_ = {find, const_cast<void*>(context), false};
  }

  void* function(const char* name) override { return function_in(module(), name); }

  void* patch_entry(const char* function) override {
    const auto* found = links_[function] =
        static_cast<patch_link<void*>*>(own_symbol(std::string{"compart_patch_"} + function));
    return found != nullptr ? found->entry : nullptr;
  }

  void link(const char* function, void* next, void* instead) override {
    __atomic_store_n(&links_.at(function)->next, next, __ATOMIC_RELEASE);
    __atomic_store_n(&links_.at(function)->instead, instead, __ATOMIC_RELEASE);
  }

  void count_calls_in(call_counts& counts) override {
    auto** place = static_cast<call_counts**>(own_symbol(call_counts_symbol));
    if (place != nullptr) *place = &counts;
  }

  void retire() override { set_retired(true); }
  void set_retired(bool is_retired) { __atomic_store_n(&services_->retired, is_retired, __ATOMIC_RELEASE); }

  // False if the loader keeps it all the same.
  bool unload() {
    if (listed_ != nullptr) process().loaded_code->remove(*std::exchange(listed_, nullptr));
    handle_.reset();
    return !module().found();
  }

  // Zero if no wrapped function has that name.
  static word gate_named(const char* function) {
    const os::locked lock{process().libraries->mutex};
    for (const library* each = process().libraries->first; each != nullptr; each = each->next) {
      for (const slot& wrapped : each->current.load()->slots) {
        if (each->soname != nullptr && std::strcmp(wrapped.name, function) == 0) return wrapped.gate;
      }
    }
    return 0;
  }

  static void* find_gate(void* /*context*/, const char* /*library*/, const char* function) {
    return bytes_at(gate_named(function));
  }

  [[nodiscard]] void* own_symbol(const std::string& name) const {
    void* found = dlsym(handle_.get(), name.c_str());
    return range.contains(found) ? found : nullptr;
  }

  address_range range;
  bool starts_threads = false;

 private:
  // The loader takes a path that it has seen for the same file, so each load spells it in a new way.
  static std::string fresh_path(int descriptor) {
    // Not /proc/self, which a debugger would take for itself.
    std::error_code error;
    std::string path = std::string{loaded_code_folder} +
                       std::filesystem::read_symlink("/proc/self", error).string() + "/fd/";
    // After chroot, anyone who can write there could have made that folder.
    if (struct statfs kind{}; error || statfs("/proc", &kind) != 0 || kind.f_type != PROC_SUPER_MAGIC)
      refuse("it cannot be loaded without /proc");
    for (std::uint64_t bits = process().loaded_code->loads++; bits != 0; bits /= 2)
      path += bits % 2 != 0 ? "./" : "/";
    return path + std::to_string(descriptor);
  }

  static void* load(std::string_view bytes, const std::string& name) {
    const owned_descriptor copy = sealed_copy(bytes, name);
    const std::string path = fresh_path(copy.get());
    void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handles_faults()) std::ranges::for_each(handled_signals, stand_before_handler);
    if (handle != nullptr) return handle;
    std::string_view reason = dlerror();
    if (reason.starts_with(path + ": ")) reason.remove_prefix(path.size() + 2);
    refuse("it cannot be loaded: {:?}", reason);
  }

  std::string file_name_;
  std::unique_ptr<void, int (*)(void*)> handle_;
  loaded_code_registry::entry* listed_ = nullptr;
  patch_services* services_ = nullptr;
  // dlsym takes the loader's lock, and links change under ours.
  std::map<std::string, patch_link<void*>*> links_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
