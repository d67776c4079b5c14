#pragma once

#include <stdio_ext.h>
#include <sys/stat.h>

#include <compart/handles/loan.hpp>
#include <compart/handles/registry.hpp>
#include <compart/heap/library_heap.hpp>

// In `fail` mode or a helper, all that a library has taken for a handle. A poisoned handle is never given to
// the library to destroy, since its state may be an attacker's, so this is what comes back instead.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// What a back end keeps with a handle, or with its resources.
class backend_state {
 public:
  backend_state() = default;
  backend_state(const backend_state&) = delete;
  backend_state& operator=(const backend_state&) = delete;
  virtual ~backend_state() = default;

  // Whether the library's side of it is gone.
  [[nodiscard]] virtual bool is_lost() const = 0;
  // Does what the library does in destroying the handle, as far as the application can tell.
  virtual void end() {}
};

// A block that an allocator hook of the application's gave. If the library could not reach it, it has a
// stand-in from its own heap.
struct hook_block : registry_entry, ring {
  word original = 0, user_data = 0;
  library_address view;
  std::size_t size = 0;
  bool has_stand_in = false;
  bool is_shown = false;  // the application has it, and may have freed it
  bool is_from_handles_hook = false;
  bool may_go_to_free =
      false;  // its handle has been without a free hook, so the application lets free() have it
  struct handle_resources* owner = nullptr;
  std::atomic<std::size_t>* account = nullptr;  // that its cost is charged to

  [[nodiscard]] std::size_t cost() const { return size + 128; }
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

  // Null unless it is given one.
  [[nodiscard]] const field* handle_parameter() const {
    return function != 0 ? type->find_handle([](const shape&) { return true; }) : nullptr;
  }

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
  backend_state* state = nullptr;  // of an isolated library
  std::atomic<unsigned> members;   // handles, and calls that are running
  std::atomic<bool> poisoned;
  std::atomic<bool>
      is_in_use_elsewhere;  // by the library's threads or the application, so none can come back
  std::atomic<bool> handles_are_user_data;
  std::atomic<bool> mixes_allocators;  // the library's own malloc or free has served beside the hooks

  [[nodiscard]] bool is_lost() const { return poisoned || (state != nullptr && state->is_lost()); }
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

// For a stand-in in this process.
inline void wipe_and_release(word block, std::size_t size) {
  explicit_bzero(bytes_at(block), size);
  process().library_blocks->release(block);
}

// It leaves any stand-in to the caller.
[[gnu::noinline]] inline void destroy_hook_block(hook_block& block) {
  process().handles->remove(block);
  if (block.owner != nullptr) {
    const os::locked lock{block.owner->mutex()};
    block.leave();
  }
  if (block.account != nullptr) *block.account -= block.cost();
  destroy_private(&block);
}

// For one that never came back to a hook: the library has given only the stand-in to free().
[[gnu::cold]] inline void destroy_unreturned(hook_block& block) {
  if (block.may_go_to_free && block.has_stand_in && !block.is_shown && !in_safe(block.original))
    std::free(bytes_at(block.original));
  destroy_hook_block(block);
}

[[gnu::cold]] inline void note_loss_of_free_hook(handle_resources& owner) {
  const os::locked lock{owner.mutex()};
  for (ring* each = owner.hook_blocks.next; each != &owner.hook_blocks; each = each->next)
    static_cast<hook_block*>(each)->may_go_to_free = true;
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

// Gives a lost handle's block back to its hook. That can be done only with the handle, if the hook takes one.
[[gnu::cold]] inline void reclaim(handle_resources& owner, hook_block& block, word handle) {
  const word original = block.is_shown ? 0 : block.original, user_data = block.user_data;
  const address_range stand_in{block.has_stand_in && owner.state == nullptr ? block.view.bits : 0,
                               block.size};
  block.owner = nullptr;
  destroy_hook_block(block);
  if (owner.free_hook.function != 0 && original != 0 && !owner.mixes_allocators &&
      (handle != 0 || owner.free_hook.handle_parameter() == nullptr)) {
    owner.free_hook.call([&](kind is) {
      return is == kind::deallocation ? original
             : is == kind::user_data  ? user_data
             : is == kind::handle     ? handle
                                      : 0;
    });
  }
  if (stand_in.begin != 0) wipe_and_release(stand_in.begin, stand_in.size);
}

// What a healthy handle leaves behind stays the library's.
[[gnu::cold, gnu::noinline]] inline void release_or_disown(handle_resources& ended) {
  const os::errno_keeper keeper;
  const bool reclaims = ended.is_lost() && !ended.is_in_use_elsewhere;
  while (auto* file = ended.take<open_file>(ended.files)) {
    if (reclaims) close_abandoned(*file);
    destroy_private(file);
  }
  while (auto* block = ended.take<hook_block>(ended.hook_blocks)) {
    block->owner = nullptr;
    if (reclaims) {
      reclaim(ended, *block, 0);
    } else if (!block->has_stand_in || ended.state != nullptr) {
      destroy_hook_block(*block);
    }
  }
  process().library_blocks->disown(ended, reclaims);
}

// The last to leave ends it, and may keep it as a spare.
[[gnu::noinline]] inline void leave(handle_resources*& membership, handle_resources** spare = nullptr) {
  handle_resources* left = std::exchange(membership, nullptr);
  if (left == nullptr || --left->members != 0) return;
  if (left->has_allocated || !left->files.empty() || !left->hook_blocks.empty()) release_or_disown(*left);
  delete left->state;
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
