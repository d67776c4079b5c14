#pragma once

#include <elf.h>

#include <cstring>
#include <span>
#include <string_view>

#include <compart/os/memory.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

struct elf_note {
  Elf64_Word type = 0;
  std::span<const std::byte> content;
};

// Visits one owner's notes in a segment. False if the segment is malformed.
template <class Visit>
bool for_each_note(std::span<const std::byte> segment, std::size_t alignment, std::string_view owner,
                   Visit visit) {
  alignment = alignment == 8 ? 8 : 4;
  while (segment.size() >= sizeof(Elf64_Nhdr)) {
    Elf64_Nhdr header;
    std::memcpy(&header, segment.data(), sizeof header);
    const std::size_t start = round_up(sizeof header + header.n_namesz, alignment),
                      end = start + header.n_descsz;
    if (end > segment.size()) return false;
    const std::string_view name{reinterpret_cast<const char*>(segment.data()) + sizeof header,
                                header.n_namesz};
    if (name.size() == owner.size() + 1 && name.starts_with(owner))
      visit(elf_note{header.n_type, segment.subspan(start, header.n_descsz)});
    segment = segment.subspan(std::min(round_up(end, alignment), segment.size()));
  }
  return true;
}

}  // namespace compart::detail::os
#pragma GCC visibility pop
