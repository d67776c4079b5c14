#include "call_memory.hpp"

#include <compart/runtime/key.hpp>
#include <compart/runtime/private_memory.hpp>

namespace compart::detail::remote {
namespace {

struct alignas(std::max_align_t) block_header {
  std::size_t private_size;  // zero if it is from operator new
  block_header* freed_earlier;
};

constinit std::atomic<block_header*> freed_in_handlers;

[[gnu::cold]] void* allocate_private(std::size_t size) {
  const key_opened open;
  return size <= private_memory::largest ? process().memory->allocate(size) : map_private(size).data();
}

[[gnu::cold]] void free_private(block_header* block) {
  const key_opened open;
  if (block->private_size <= private_memory::largest)
    return process().memory->release(block, block->private_size);
  os::unmap_guarded({address_of(block), round_up(block->private_size, arch::page_size)});
}

}  // namespace

void* allocate_for_call(std::size_t size) {
  size += sizeof(block_header);
  return this_thread().in_handler ? new (allocate_private(size)) block_header{size, nullptr} + 1
                                  : new (::operator new(size)) block_header{0, nullptr} + 1;
}

void free_for_call(void* block) noexcept {
  block_header* freed = static_cast<block_header*>(block) - 1;
  if (freed->private_size != 0) return free_private(freed);
  if (this_thread().in_handler) {
    while (!freed_in_handlers.compare_exchange_weak(freed->freed_earlier, freed)) {
    }
    return;
  }
  if (freed_in_handlers.load(std::memory_order_relaxed) != nullptr)
    freed->freed_earlier = freed_in_handlers.exchange(nullptr);
  while (freed != nullptr) ::operator delete(std::exchange(freed, freed->freed_earlier));
}

}  // namespace compart::detail::remote
