#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <compart/os/memory.hpp>
#include <cstring>

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

// Turns written pages into read-only code, where they are. MemoryDenyWriteExecute forbids that of mprotect,
// but lets a file be mapped. False on failure, with errno set.
[[gnu::cold]] inline bool make_executable(address_range pages) {
  if (protect(pages, PROT_READ | PROT_EXEC)) return true;
  const int file = memfd_create("compart-stubs", MFD_CLOEXEC);
  if (file < 0) return false;
  const bool is_mapped =
      write_without_signals(file, reinterpret_cast<const char*>(pages.begin), pages.size) &&
      lseek(file, 0, SEEK_CUR) == static_cast<off_t>(pages.size) &&
      mmap(pages.data(), pages.size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file, 0) != MAP_FAILED;
  const errno_keeper keeper;
  syscall(SYS_close, file);
  return is_mapped;
}

// Changes a few bytes of code. Where code may not be made writable, its pages are exchanged for changed
// copies.
[[gnu::cold]] inline bool change_code(std::byte* place, const void* bytes, std::size_t size) {
  const word first = round_down(address_of(place), arch::page_size);
  const address_range pages{first, round_up(address_of(place) + size, arch::page_size) - first};
  if (protect(pages, read_write | PROT_EXEC)) {
    std::memcpy(place, bytes, size);
    return protect(pages, PROT_READ | PROT_EXEC);
  }
  const address_range copy = map_pages(0, pages.size, read_write, private_pages);
  if (copy.size == 0) return false;
  std::memcpy(copy.data(), pages.data(), pages.size);
  std::memcpy(copy.data() + (address_of(place) - first), bytes, size);
  if (make_executable(copy) &&
      mremap(copy.data(), copy.size, copy.size, MREMAP_MAYMOVE | MREMAP_FIXED, pages.data()) != MAP_FAILED)
    return true;
  munmap(copy.data(), copy.size);
  return false;
}

}  // namespace compart::detail::os
#pragma GCC visibility pop
