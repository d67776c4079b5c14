#pragma once

#include <csetjmp>

#include <compart/describe/words.hpp>
#include <compart/handles/loan.hpp>
#include <compart/handles/registry.hpp>
#include <compart/handles/resources.hpp>
#include <compart/runtime/private_memory.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// What was lent through one parameter that the library keeps. A copy of the handle shares it.
struct kept_argument {
  const field* argument;
  loan* loans;
  std::atomic<unsigned> owners;
};

inline void release(kept_argument*& kept) {
  if (kept != nullptr && --kept->owners == 0) {
    destroy_loans(kept->loans);
    destroy_private(kept);
  }
  kept = nullptr;
}

struct jump_target {
  std::jmp_buf buffer;
};

// What the process back end knows of a handle.
struct remote_state {
  bool (*is_lost)(const remote_state*);
  void (*release)(remote_state*);
};

// What the gate remembers of a handle between calls. Most handles need nothing, and have no record.
struct handle_record : registry_entry {
  address_range shadow;
  loan* pending_input = nullptr;
  bool pins_buffers = false;
  kept_argument* kept[8] = {};
  handle_notes notes;
  handle_resources* resources = nullptr;
  known_callback error_handler, error_jump;
  jump_target* jump = nullptr;  // the application's setjmp fills this in, so the library cannot

  remote_state* remote = nullptr;

  [[nodiscard]] bool is_poisoned() const {
    return remote != nullptr ? remote->is_lost(remote) : resources != nullptr && resources->poisoned;
  }

  word jump_buffer() {
    if (jump == nullptr) jump = make_private<jump_target>();
    return address_of(jump->buffer);
  }

  // Everything but the address and the shadow.
  [[gnu::noinline]] void forget() {
    destroy_loans(std::exchange(pending_input, nullptr));
    pins_buffers = false;
    for (kept_argument*& each : kept) release(each);
    notes = {};
    error_handler = error_jump = {};
    if (jump != nullptr) destroy_private(std::exchange(jump, nullptr));
    leave(resources);
    if (remote_state* state = std::exchange(remote, nullptr)) state->release(state);
  }
};

inline handle_record* find_handle(word address) {
  return static_cast<handle_record*>(process().handles->find(address, entry_tag::handle));
}

[[gnu::noinline]] inline handle_record& add_handle_record(word address) {
  auto* added = make_private<handle_record>();
  added->address = address;
  added->tag = entry_tag::handle;
  process().handles->insert(*added);
  return *added;
}

// The record must be out of the registry.
[[gnu::noinline]] inline void destroy_handle_record(handle_record& ended) {
  ended.forget();
  if (ended.shadow.size != 0) free_shadow(ended.shadow.begin, ended.shadow.size);
  destroy_private(&ended);
}

inline void end_handle(handle_record* known) {
  if (known == nullptr) return;
  process().handles->remove(*known);
  destroy_handle_record(*known);
}

}  // namespace compart::detail
#pragma GCC visibility pop

#pragma GCC visibility push(hidden)
namespace compart::words {

/// What `noting` has stored for a handle; all zero at first.
inline handle_notes notes_of(const void* handle) {
  const detail::handle_record* known = detail::find_handle(detail::address_of(handle));
  return known != nullptr ? known->notes : handle_notes{};
}

}  // namespace compart::words
#pragma GCC visibility pop
