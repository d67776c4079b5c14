#pragma once

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <string_view>

#include <compart/os/memory.hpp>
#include <compart/os/message.hpp>

// Reads a note from a file that is not loaded, and may be damaged in any way. Nothing here allocates, so it
// can run after vfork.

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

template <class T>
bool read_at(int file, std::size_t offset, T& into) {
  return pread(file, &into, sizeof into, static_cast<off_t>(offset)) == sizeof into;
}

// Note by note, since a signal handler on a small stack may call exec.
[[gnu::cold]] inline Elf64_Word note_type_in(int file, const Elf64_Phdr& segment, std::string_view owner) {
  constexpr int most_notes = 64;
  const std::size_t alignment = segment.p_align == 8 ? 8 : 4;
  std::size_t offset = 0;
  for (int count = 0; count < most_notes && offset < segment.p_filesz; ++count) {
    struct {
      Elf64_Nhdr header;
      char owner[16];
    } note{};
    if (pread(file, &note, sizeof note, static_cast<off_t>(segment.p_offset + offset)) <= 0) break;
    if (note.header.n_namesz == owner.size() + 1 &&
        std::string_view{note.owner, sizeof note.owner}.starts_with(owner))
      return note.header.n_type;
    offset += round_up(sizeof note.header + note.header.n_namesz, alignment) +
              round_up(note.header.n_descsz, alignment);
  }
  return 0;
}

// Zero if this owner has none.
[[gnu::cold]] inline Elf64_Word note_type_in(int file, std::string_view owner) {
  Elf64_Ehdr header;
  if (!read_at(file, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_ident[EI_CLASS] != ELFCLASS64)
    return 0;
  Elf64_Word type = 0;
  for (std::size_t index = 0; index < header.e_phnum && type == 0; ++index) {
    Elf64_Phdr segment;
    if (!read_at(file, header.e_phoff + index * sizeof segment, segment)) break;
    if (segment.p_type == PT_NOTE) type = note_type_in(file, segment, owner);
  }
  return type;
}

[[gnu::cold]] inline Elf64_Word note_type_in(const char* path, std::string_view owner) {
  const errno_keeper keeper;
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return 0;
  const Elf64_Word type = note_type_in(file, owner);
  close(file);
  return type;
}

}  // namespace compart::detail::os
#pragma GCC visibility pop
