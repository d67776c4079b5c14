// A function that modules import is redirected in their global offset tables.

#include <compart/start/start.hpp>
#include <set>
#include <vector>

#include "sites.hpp"

namespace compart::detail {
namespace {

// Wrapped libraries would run the patch with SAFE locked, and a patch's own calls go straight to the
// function.
bool is_program_code(const os::elf_module& module) {
  const word start = module.extent().begin;
  bool is_wrapped = false;
  for (const library* each = process().libraries->first; each != nullptr; each = each->next)
    is_wrapped |= each->compartment.code.begin == start;
  return !is_wrapped && !is_patch(module) && process().loaded_code->containing(start) == nullptr &&
         (module.is_executable() || !os::file_name(module.path()).starts_with("compart-"));
}

template <class Visit>
void for_each_import_named(const std::string& name, Visit visit) {
  const key_opened open;
  os::for_each_module([&](const os::elf_module& module) {
    if (!is_program_code(module)) return;
    const os::dynamic_symbols symbols{module};
    symbols.for_each_import([&](const os::dynamic_symbols::import& imported) {
      if (name == imported.name) visit(module, symbols, imported);
    });
  });
}

// As the loader would. A slot may not be bound yet, and dlsym alone may give the program's stub for the
// import.
void* first_definition(const std::string& name, const std::string& version) {
  os::elf_module definer{dl_phdr_info{}};
  os::for_each_module([&](const os::elf_module& module) {
    const os::dynamic_symbols symbols{module};
    if (definer.found() || module.extent().contains(getauxval(AT_SYSINFO_EHDR))) return;
    if (symbols.exported_function(name.c_str()) != nullptr ||
        symbols.exported_function(name.c_str(), STT_GNU_IFUNC) != nullptr)
      definer = module;
  });
  if (!definer.found()) return nullptr;
  // The reference is kept, since patches will call it.
  void* handle = dlopen(definer.is_executable() ? nullptr : definer.path(), RTLD_LAZY | RTLD_NOLOAD);
  void* versioned = version.empty() ? nullptr : dlvsym(handle, name.c_str(), version.c_str());
  return definer.extent().contains(versioned) ? versioned : dlsym(handle, name.c_str());
}

class import_site final : public redirect_site {
 public:
  explicit import_site(std::string name) : name_{std::move(name)} {
    std::set<std::string> versions;
    for_each_import_named(name_, [&](const auto&, const os::dynamic_symbols& symbols, const auto& imported) {
      const char* version = symbols.version_of(imported);
      versions.insert(version != nullptr ? version : "");
    });
    if (versions.empty()) refuse("no module of this program imports {:?}", name_);
    for (const std::string& each : versions) {
      void* found = first_definition(name_, each);
      if (found == nullptr) refuse("{:?} is not a function that any module defines", name_);
      if (original_ != nullptr && found != original_)
        refuse("{} is imported in versions that differ, so no one patch fits them all", name_);
      entry_ = original_ = found;
    }
    [[maybe_unused]] static const bool is_held = (hold_across_forks<lock_rank::imports>(), true);
    older_ = newest.exchange(this);
  }

  void* original() override { return original_; }
  bool set_open(bool /*is_open*/, os::line& /*problem*/) override { return true; }

  void aim(void* entry) override {
    const os::locked lock{sole_mutex<lock_rank::imports>()};
    move_slots(std::exchange(entry_, entry));
  }

  static void refresh_all() {
    const os::locked lock{sole_mutex<lock_rank::imports>()};
    for (const import_site* each = newest; each != nullptr; each = each->older_) {
      if (each->entry_ != each->original_) each->move_slots(each->original_);
    }
  }

 private:
  // A slot with any other value is a variable that the program has changed, or leads through the program's
  // stub.
  void move_slots(void* last_entry) const {
    for_each_import_named(
        name_, [&](const os::elf_module& module, const os::dynamic_symbols& symbols, const auto& imported) {
          const word now = imported.target();
          const bool is_unbound = arch::may_be_lazy(*imported.relocation) && module.extent().contains(now);
          if (now == address_of(last_entry) || now == address_of(original_) || is_unbound)
            symbols.rebind(imported, address_of(entry_));
        });
  }

  static inline std::atomic<const import_site*> newest;
  std::string name_;
  void *original_ = nullptr, *entry_ = nullptr;
  std::atomic<const import_site*> older_ = nullptr;
};

}  // namespace

std::unique_ptr<redirect_site> make_import_site(const std::string& name) {
  return std::make_unique<import_site>(name);
}

void refresh_import_sites() { import_site::refresh_all(); }

}  // namespace compart::detail
