#pragma once

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

#include <compart/os/memory.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

// A loaded executable or shared object.
class elf_module {
 public:
  explicit elf_module(const dl_phdr_info& info)
      : base_{info.dlpi_addr}, path_{info.dlpi_name}, segments_{info.dlpi_phdr, info.dlpi_phnum} {}

  [[nodiscard]] bool found() const { return !segments_.empty(); }
  [[nodiscard]] word base() const { return base_; }
  [[nodiscard]] bool is_executable() const { return *path_ == '\0'; }
  [[nodiscard]] const char* path() const { return is_executable() ? program_invocation_name : path_; }

  // From the first loaded byte to the last.
  [[nodiscard]] address_range extent() const {
    word first = ~word{0}, last = 0;
    for (const auto& segment : segments_) {
      if (segment.p_type != PT_LOAD) continue;
      first = std::min(first, segment.p_vaddr);
      last = std::max(last, segment.p_vaddr + segment.p_memsz);
    }
    return {base_ + first, last - first};
  }

  [[nodiscard]] address_range segment(Elf64_Word type) const {
    for (const auto& segment : segments_) {
      if (segment.p_type == type) return {base_ + segment.p_vaddr, segment.p_memsz};
    }
    return {};
  }

  struct note {
    Elf64_Word type = 0;
    const std::byte* content = nullptr;
  };

  [[nodiscard]] note find_note(std::string_view owner) const {
    for (const auto& segment : segments_) {
      if (segment.p_type != PT_NOTE) continue;
      const std::size_t alignment = std::max<std::size_t>(segment.p_align, 4);
      const address_range notes{base_ + segment.p_vaddr, segment.p_memsz};
      for (word next = notes.begin; next + sizeof(Elf64_Nhdr) <= notes.end();) {
        const auto* header = reinterpret_cast<const Elf64_Nhdr*>(next);
        const auto* name = reinterpret_cast<const char*>(header + 1);
        const word content = round_up(address_of(name) + header->n_namesz, alignment);
        if (header->n_namesz == owner.size() + 1 && owner == name) return {header->n_type, bytes_at(content)};
        next = round_up(content + header->n_descsz, alignment);
      }
    }
    return {};
  }

  // Keeps the module loaded whatever dlclose is told.
  void pin() const {
    if (!is_executable()) dlopen(path_, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  }

 private:
  word base_;
  const char* path_;
  std::span<const Elf64_Phdr> segments_;
};

// The loader's list stays locked meanwhile. `visit` may call this again, but neither dlopen nor dlsym.
template <class Visit>
void for_each_module(Visit visit) {
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* context) {
        (*static_cast<Visit*>(context))(elf_module{*info});
        return 0;
      },
      &visit);
}

// Runs `work` under the loader's lock: the one lock that modules share before they have found each other.
inline void with_module_list_locked(void (*work)()) {
  dl_iterate_phdr(
      [](dl_phdr_info*, std::size_t, void* context) {
        reinterpret_cast<void (*)()>(context)();
        return 1;
      },
      reinterpret_cast<void*>(work));
}

[[gnu::cold]] inline elf_module module_containing(const void* address) {
  elf_module found{dl_phdr_info{}};
  for_each_module([&](const elf_module& module) {
    if (module.extent().contains(address)) found = module;
  });
  return found;
}

inline std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace compart::detail::os
#pragma GCC visibility pop
