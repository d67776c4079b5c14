#include "checked_heap.hpp"

#include <gnu/libc-version.h>

#include <atomic>
#include <compart/os/loaders_symbols.hpp>

namespace compart::detail::remote {
namespace {

// A block ends in the middle of its slot, so an address alone tells which block it is, and the rest is guard.
// Each live one takes two of the kernel's mappings.
constexpr std::size_t slot_count = 4'096, slot_size = std::size_t{128} << 20, largest_block = slot_size / 2;

struct slot_of_block {
  std::atomic<bool> is_taken;
  freeable_block block;
};
slot_of_block block_slots[slot_count];
std::atomic<std::size_t> slots_tried;
address_range all_slots;
void (*announce_free)(word start);

// Null for a block of malloc's.
slot_of_block* slot_at(word address) {
  return all_slots.contains(address) ? &block_slots[(address - all_slots.begin) / slot_size] : nullptr;
}

address_range pages_under(address_range bytes) {
  const word first = round_down(bytes.begin, arch::page_size);
  return {first, round_up(bytes.end(), arch::page_size) - first};
}

// This module's own imports are redirected too.
void (*plain_free)(void*);
void* (*plain_realloc)(void*, std::size_t);
std::size_t (*plain_usable_size)(void*);

void free_either(void* block) {
  slot_of_block* own = slot_at(address_of(block));
  if (own == nullptr) return plain_free(block);
  const os::errno_keeper keeper;
  if (!own->is_taken || own->block.bytes.begin != address_of(block))
    os::die("free was given {}, which is not the start of a live block.", block);
  announce_free(address_of(block));
  const address_range pages = pages_under(own->block.bytes);
  // New pages are zeroed even where mlockall keeps the old ones.
  if (pages.size == 0 ||
      mmap(pages.data(), pages.size, PROT_NONE, os::private_pages | MAP_FIXED, -1, 0) != MAP_FAILED)
    own->is_taken = false;
}

void* realloc_either(void* block, std::size_t size) {
  const slot_of_block* own = slot_at(address_of(block));
  if (own == nullptr) return plain_realloc(block, size);
  if (size == 0) return free_either(block), nullptr;
  void* moved = std::malloc(size);
  if (moved == nullptr) return nullptr;
  announce_free(address_of(block));
  std::memcpy(moved, block, std::min(size, own->block.bytes.size));
  free_either(block);
  return moved;
}

std::size_t usable_size_of_either(void* block) {
  const slot_of_block* own = slot_at(address_of(block));
  return own != nullptr ? own->block.bytes.size : plain_usable_size(block);
}

// In the modules that are loaded, and in the loader's answers to later ones and to dlsym.
template <class Function>
void redirect_everywhere(const os::dynamic_symbols& c_library, const char* name, Function* plain,
                         Function* ours) {
  {
    os::loaders_symbols loader{c_library};
    c_library.for_each_definition(
        name, [&](const Elf64_Sym& symbol) { loader.redirect(symbol, reinterpret_cast<word>(ours)); });
  }
  os::for_each_module([&](const os::elf_module& module) {
    const os::dynamic_symbols symbols{module};
    symbols.for_each_import([&](const os::dynamic_symbols::import& imported) {
      if (imported.target() == reinterpret_cast<word>(plain) && std::strcmp(imported.name, name) == 0)
        symbols.rebind(imported, reinterpret_cast<word>(ours));
    });
  });
}

}  // namespace

void start_freeable_blocks(void (*before_free)(word start)) {
  const os::errno_keeper keeper;
  const os::dynamic_symbols c_library{os::module_containing(gnu_get_libc_version())};
  const auto find = [&]<class Function>(Function*& plain, const char* name) {
    void* found = os::first_definition(name);
    plain = reinterpret_cast<Function*>(found);
    return c_library.module().extent().contains(found);
  };
  if (!find(plain_free, "free") || !find(plain_realloc, "realloc") ||
      !find(plain_usable_size, "malloc_usable_size"))
    return;
  announce_free = before_free;
  all_slots = os::reserve(slot_count * slot_size);
  if (all_slots.size == 0) return;
  redirect_everywhere(c_library, "free", plain_free, free_either);
  redirect_everywhere(c_library, "realloc", plain_realloc, realloc_either);
  redirect_everywhere(c_library, "malloc_usable_size", plain_usable_size, usable_size_of_either);
}

std::byte* allocate_freeable(std::size_t size, const field& what, const char* function) {
  if (all_slots.size == 0 || size > largest_block) return nullptr;
  const os::errno_keeper keeper;
  // In turn, so that a block that has been freed stays closed for long.
  for (std::size_t step = 0; step < slot_count; ++step) {
    const std::size_t index = slots_tried++ % slot_count;
    slot_of_block& each = block_slots[index];
    if (each.is_taken || each.is_taken.exchange(true)) continue;
    each.block = {{all_slots.begin + index * slot_size + largest_block - size, size}, &what, function};
    if (os::protect(pages_under(each.block.bytes), os::read_write)) return each.block.bytes.data();
    each.is_taken = false;
    break;
  }
  return nullptr;
}

std::optional<freeable_block> freeable_block_near(word address) {
  const slot_of_block* own = slot_at(address);
  if (own == nullptr || !own->is_taken || address < own->block.bytes.begin) return std::nullopt;
  return own->block;
}

}  // namespace compart::detail::remote
