#pragma once

#include <csetjmp>

#include <compart/describe/words.hpp>
#include <compart/handles/loan.hpp>
#include <compart/handles/registry.hpp>
#include <compart/handles/resources.hpp>
#include <compart/handles/twin_set.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// What was lent through one parameter that the library keeps. A copy of the handle shares it.
struct kept_loans {
  const field* argument;
  word key;
  loan* loans;
  std::atomic<unsigned> owners;
  bool has_been_streamed;
};

struct kept_argument {
  kept_loans* shared;
  kept_argument* next;

  void end() const {
    if (--shared->owners != 0) return;
    destroy_list(shared->loans);
    destroy_private(shared);
  }
};

struct jump_target {
  std::jmp_buf buffer;
};

// For each field of a handle's struct that holds an isolated library's own pointer.
struct substitutes {
  word shown[most_fields], own[most_fields];
};

// Another address by which a handle can be found: its own in an isolated library, or that of its methods.
struct handle_alias : registry_entry {
  word handle = 0;
  const record* type = nullptr;

  void list(word key, word known_as, const record& described) {
    unlist();
    address = key;
    tag = entry_tag::alias;
    handle = known_as;
    type = &described;
    process().handles->insert(*this);
  }

  void unlist() {
    if (std::exchange(handle, 0) != 0) process().handles->remove(*this);
  }
};

inline const handle_alias* find_alias(word key) {
  return static_cast<const handle_alias*>(process().handles->find(key, entry_tag::alias));
}

// What the gate remembers of a handle between calls. In the application's address space most handles need
// nothing, and have no record.
struct handle_record : registry_entry {
  std::atomic<word> in_library = 0;  // its address there, if that is another
  room shadow;                       // of a struct that the library could not reach
  handle_alias alias;
  substitutes* fields = nullptr;
  std::size_t shown_digest = 0;  // of the fields that a stand-in shows; zero if it has none
  twin_set* twins = nullptr;
  loan *pending_input = nullptr, *pinned = nullptr;
  kept_argument* kept = nullptr;
  grant* grants = nullptr;
  grant* replaced = nullptr;  // during a call that may still be using them
  word within = 0;            // the handle whose grants serve this one's calls too
  handle_notes notes;
  handle_resources* resources = nullptr;
  known_callback error_handler, error_jump;
  jump_target* jump = nullptr;  // the application's setjmp fills this in, so the library cannot
  backend_state* state = nullptr;
  std::atomic<unsigned> users = 0;  // calls, and the registry
  bool pins_buffers = false, is_listed = false;
  bool is_stand_in = false;  // the address is a block of ours

  [[nodiscard]] bool is_poisoned() const {
    return (resources != nullptr && resources->poisoned) || (state != nullptr && state->is_lost());
  }

  word jump_buffer() {
    if (jump == nullptr) jump = make_private<jump_target>();
    return address_of(jump->buffer);
  }
};

inline handle_record* find_handle(word address) {
  return static_cast<handle_record*>(process().handles->find(address, entry_tag::handle));
}

// Null unless it is within one that still exists.
inline handle_record* enclosing_handle(const handle_record& part) {
  handle_record* whole = part.within != 0 ? find_handle(part.within) : nullptr;
  return whole != nullptr && whole->resources == part.resources ? whole : nullptr;
}

inline handle_record* hold(handle_record* held) {
  if (held != nullptr) ++held->users;
  return held;
}

[[gnu::cold, gnu::noinline]] inline void empty_record(handle_record& ended) {
  ended.alias.unlist();
  destroy_list(std::exchange(ended.pending_input, nullptr));
  destroy_list(std::exchange(ended.pinned, nullptr));
  destroy_list(std::exchange(ended.kept, nullptr));
  destroy_list(std::exchange(ended.grants, nullptr));
  destroy_list(std::exchange(ended.replaced, nullptr));
  if (ended.twins != nullptr) std::exchange(ended.twins, nullptr)->destroy();
  ended.shadow.give_back();
  leave(ended.resources);
}

[[gnu::noinline]] inline void let_go(handle_record& held) {
  if (--held.users != 0) return;
  empty_record(held);
  if (held.jump != nullptr) destroy_private(held.jump);
  if (held.fields != nullptr) destroy_private(held.fields);
  if (held.is_stand_in) std::free(bytes_at(held.address));
  delete held.state;
  destroy_private(&held);
}

[[gnu::noinline]] inline void list_handle(handle_record& added) {
  if (std::exchange(added.is_listed, true)) return;
  added.tag = entry_tag::handle;
  process().handles->insert(*hold(&added));
}

// The caller holds it.
inline void unlist_handle(handle_record& removed) {
  if (!std::exchange(removed.is_listed, false)) return;
  process().handles->remove(removed);
  --removed.users;
}

[[gnu::noinline]] inline handle_record& find_or_add_handle(word address) {
  if (handle_record* known = find_handle(address)) return *known;
  auto* added = make_private<handle_record>();
  added->address = address;
  list_handle(*added);
  return *added;
}

[[gnu::cold, gnu::noinline]] inline void end_handle(handle_record& ended) {
  unlist_handle(*hold(&ended));
  if (ended.state != nullptr) ended.state->end();
  empty_record(ended);
  let_go(ended);
}

}  // namespace compart::detail
#pragma GCC visibility pop

namespace compart::words {

/// What `noting` has stored for a handle; all zero at first.
inline handle_notes notes_of(const void* handle) {
  const detail::handle_record* known = detail::find_handle(detail::address_of(handle));
  return known != nullptr ? known->notes : handle_notes{};
}

}  // namespace compart::words
