#pragma once

#include <stdio_ext.h>
#include <sys/stat.h>

#include <compart/handles/loan.hpp>
#include <compart/handles/registry.hpp>
#include <compart/heap/library_heap.hpp>

// In `fail` mode, all that a library has taken for a handle. A poisoned handle is never given to the library
// to destroy, since its state may be an attacker's, so this is what comes back instead.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A block that an allocator hook of the application's gave. One in SAFE has a SHARED stand-in.
struct hook_block : registry_entry, ring {
  word original = 0, user_data = 0;
  std::size_t stand_in_size = 0;
  ordered_mutex* ring_mutex = nullptr;
};

struct open_file : ring {
  int descriptor = -1;
  std::FILE* stream = nullptr;
  // To tell it from a later file with the same number, if someone else has closed it.
  dev_t device = 0;
  ino_t inode = 0;
};

// A callback of the application's that compart may call itself.
struct known_callback {
  word function = 0;
  const signature* type = nullptr;

  // `choose` gives the value of each parameter.
  template <class Choose>
  void call(Choose choose) const {
    word values[most_parameters] = {};
    for (std::size_t index = 0; index < type->parameters.count; ++index)
      values[index] = choose(type->parameters.items[index].means.is);
    type->invoke(bytes_at(function), values);
  }
};

struct handle_resources : block_owner {
  ring hook_blocks, files;
  known_callback free_hook;
  std::atomic<unsigned> members;  // handles, and calls that are running
  std::atomic<bool> poisoned;
  std::atomic<bool> has_threads;  // they may go on using all of it, so none can come back

  [[nodiscard]] ordered_mutex& mutex() const { return process().library_blocks->mutex_of(*this); }

  // Null if the list is empty.
  template <class Member>
  Member* take(ring& list) {
    const os::locked lock{mutex()};
    if (list.empty()) return nullptr;
    ring* first = list.next;
    first->leave();
    return static_cast<Member*>(first);
  }
};

inline hook_block* find_hook_block(word address) {
  return static_cast<hook_block*>(process().handles->find(address, entry_tag::hook_block));
}

[[gnu::noinline]] inline void destroy_hook_block(hook_block& block) {
  process().handles->remove(block);
  if (block.ring_mutex != nullptr) {
    const os::locked lock{*block.ring_mutex};
    block.leave();
  }
  if (block.stand_in_size != 0) free_shadow(block.address, block.stand_in_size);
  destroy_private(&block);
}

[[gnu::cold]] inline void hold_file(handle_resources& owner, int descriptor, std::FILE* stream) {
  const os::errno_keeper keeper;
  struct stat status {};
  if (fstat(descriptor, &status) != 0) return;
  auto* file = make_private<open_file>();
  file->descriptor = descriptor;
  file->stream = stream;
  file->device = status.st_dev;
  file->inode = status.st_ino;
  const os::locked lock{owner.mutex()};
  owner.files.add(*file);
}

[[gnu::cold]] inline void forget_file(handle_resources& owner, int descriptor) {
  const os::locked lock{owner.mutex()};
  for (ring* next = owner.files.next; next != &owner.files;) {
    auto* file = static_cast<open_file*>(std::exchange(next, next->next));
    if (file->descriptor != descriptor) continue;
    file->leave();
    destroy_private(file);
  }
}

[[gnu::cold]] inline void close_abandoned(const open_file& file) {
  struct stat status {};
  if (fstat(file.descriptor, &status) != 0 || status.st_dev != file.device || status.st_ino != file.inode)
    return;
  if (file.stream == nullptr) {
    syscall(SYS_close, file.descriptor);
  } else {
    __fpurge(file.stream);
    (void)std::fclose(file.stream);
  }
}

// What a healthy handle leaves behind stays the library's.
[[gnu::noinline]] inline void release_or_disown(handle_resources& ended) {
  const os::errno_keeper keeper;
  const bool reclaims = ended.poisoned && !ended.has_threads;
  while (auto* file = ended.take<open_file>(ended.files)) {
    if (reclaims) close_abandoned(*file);
    destroy_private(file);
  }
  while (auto* block = ended.take<hook_block>(ended.hook_blocks)) {
    const word original = block->original, user_data = block->user_data;
    if (reclaims || block->stand_in_size == 0) destroy_hook_block(*block);
    if (!reclaims || ended.free_hook.function == 0) continue;
    ended.free_hook.call([&](kind is) {
      return is == kind::deallocation ? original : is == kind::user_data ? user_data : 0;
    });
  }
  process().library_blocks->disown(ended, reclaims);
}

// The last to leave winds it up, and may keep it as a spare.
[[gnu::noinline]] inline void leave(handle_resources*& membership, handle_resources** spare = nullptr) {
  handle_resources* left = std::exchange(membership, nullptr);
  if (left == nullptr || --left->members != 0) return;
  if (left->has_allocated || !left->files.empty() || !left->hook_blocks.empty()) release_or_disown(*left);
  if (spare == nullptr || *spare != nullptr) return destroy_private(left);
  left->~handle_resources();
  *spare = new (left) handle_resources{};
}

inline handle_resources* join(handle_resources& joined) {
  ++joined.members;
  return &joined;
}

}  // namespace compart::detail
#pragma GCC visibility pop
