#pragma once

#include <compart/os/elf_module.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

// Changes words of a loaded module, read-only or not. It keeps a page open until it needs another.
class module_writer {
 public:
  explicit module_writer(const elf_module& module) : module_{module} {}
  module_writer(const module_writer&) = delete;
  module_writer& operator=(const module_writer&) = delete;
  ~module_writer() { close(); }

  // NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes it
  [[gnu::cold, gnu::noinline]] void store(word* place, word value) {
    if (*place == value) return;
    if (const int usual = module_.protection_at(address_of(place));
        (usual & PROT_WRITE) == 0 && !open_.contains(place)) {
      close();
      open_ = {round_down(address_of(place), arch::page_size), arch::page_size};
      usual_ = usual;
      must_protect(open_, usual | PROT_WRITE);
    }
    __atomic_store_n(place, value, __ATOMIC_RELEASE);
  }

 private:
  void close() {
    if (open_.size != 0) must_protect(open_, usual_);
  }

  elf_module module_;
  address_range open_;
  int usual_ = PROT_READ;
};

}  // namespace compart::detail::os
#pragma GCC visibility pop
