#pragma once

#include <compart/os/relro.hpp>

// The descriptions in compart run's preload library are a megabyte with a pointer in every page, and most
// processes need none. So the build takes their relocations from the loader, one area for each wrapper.

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

// From the module's start. The entries are packed, as for DT_RELR.
struct deferred_area {
  std::uint32_t begin, end, first_entry, entry_count;
};
inline constexpr std::size_t most_deferred_areas = 32;

// An even entry is a place, and an odd one has a bit for each of the next 63.
template <class Visit>
void for_each_packed_relocation(std::span<const word> entries, Visit visit) {
  word next = 0;
  for (const word entry : entries) {
    const bool is_bitmap = entry % 2 != 0;
    const word first = is_bitmap ? next : entry;
    next = first + (is_bitmap ? 63 : 1) * sizeof(word);
    for (word bits = is_bitmap ? entry >> 1 : 1; bits != 0; bits &= bits - 1)
      visit(first + static_cast<word>(__builtin_ctzl(bits)) * sizeof(word));
  }
}

#ifdef COMPART_DETAIL_DEFERS_RELOCATIONS
// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name
extern "C" [[gnu::visibility("hidden")]] const std::byte __ehdr_start[];

// src/preload/deferring.cpp fills them in.
[[gnu::used,
  gnu::section(".deferred_areas")]] inline const deferred_area deferred_areas[most_deferred_areas]{};

// For a pointer into this module.
inline bool awaits_relocation(const void* pointer) { return address_of(pointer) < address_of(__ehdr_start); }

// Of the area that holds the object. Only one thread may be here.
[[gnu::cold]] inline void finish_relocating(const void* object) {
  static constinit bool is_done[most_deferred_areas];
  const word base = address_of(__ehdr_start);
  const deferred_area* areas = deferred_areas;
  asm("" : "+r"(areas));  // or the compiler would know them to be zero
  for (std::size_t index = 0; index < most_deferred_areas; ++index) {
    const deferred_area& area = areas[index];
    if (address_of(object) - base - area.begin >= area.end - area.begin ||
        std::exchange(is_done[index], true))
      continue;
    const read_only_data_opened writable;
    for_each_packed_relocation(
        {reinterpret_cast<const word*>(base + area.first_entry), area.entry_count}, [&](word place) {
          __atomic_fetch_add(reinterpret_cast<word*>(base + place), base, __ATOMIC_RELAXED);
        });
  }
}
#else
inline bool awaits_relocation(const void* /*pointer*/) { return false; }
inline void finish_relocating(const void* /*object*/) {}
#endif

}  // namespace compart::detail::os
#pragma GCC visibility pop
