#pragma once

#include <algorithm>
#include <cstring>
#include <new>

#include <compart/os/sync.hpp>
#include <compart/runtime/levels.hpp>
#include <compart/runtime/private_memory.hpp>
#include <compart/table/table.hpp>

// The writer's side of the tables. Everything here needs the registry's mutex.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct retired_table {
  const table* old;
  retired_table* next;
};

enum class pause_reason : std::uint8_t { change_of_user, change_of_namespace };

struct library_registry {
  ordered_mutex mutex{lock_rank::libraries};
  library* first;
  retired_table* retired;
  replacement* reverted;  // but perhaps still running
  ordered_mutex repairs_mutex{lock_rank::repairs};
  std::atomic<class repair_set*> repairs;
  std::atomic<const struct remote_services*> remote;
  // Of the first control server. It stops its thread if `why` says so, and returns whether it did.
  std::atomic<bool (*)(pause_reason why)> pause_control;
  void (*resume_control)(pause_reason);
  std::atomic<void (*)(bool is_orderly)> note_exit;
  std::atomic<std::size_t> copies_made;
  std::atomic<word> said[256];  // what has been said about a module
  std::atomic<std::uint64_t> modules_seen;
  bool is_watching;       // the C library's functions in start/watchers.hpp
  void (*after_loads)();  // compart run's
  router routes_calls;    // set before any library has a second copy
};

// Null if that code has not been registered.
inline library* library_at(address_range code) {
  library* each = process().libraries->first;
  while (each != nullptr && each->compartment.code.begin != code.begin) each = each->next;
  return each;
}

// A writable copy of a library's table, until it is published.
class table_draft {
 public:
  // If `copies` are given, the caller sets every slot's destinations and router.
  [[gnu::cold]] explicit table_draft(library& owner, std::size_t added_slots = 0,
                                     std::span<library_copy* const> copies = {})
      : owner_{owner} {
    const table* old = owner.current;
    const std::span<const slot> kept = old != nullptr ? old->slots : std::span<slot>{};
    if (copies.empty()) copies = old != nullptr ? old->copies : std::span{&owner.first_copy, 1};
    const std::size_t capacity = kept.size() + added_slots;
    std::size_t links = copies.size() + most_added;
    for (const slot& each : kept) links += each.replacements.size();
    const address_range pages =
        os::map_guarded(sizeof(table) + capacity * (sizeof(slot) + copies.size() * sizeof(destination)) +
                        links * sizeof(void*));
    auto* first = reinterpret_cast<slot*>(pages.begin + sizeof(table));
    destinations_ = reinterpret_cast<destination*>(first + capacity);
    auto** listed = reinterpret_cast<library_copy**>(destinations_ + capacity * copies.size());
    next_link_ = reinterpret_cast<replacement**>(std::copy(copies.begin(), copies.end(), listed));
    draft_ = new (pages.data())
        table{pages, &owner, old != nullptr ? old->generation + 1 : 0, {listed, copies.size()}, {first, 0}};
    for (const slot& each : kept) add(each);
  }

  static constexpr std::size_t most_added = 1'000;  // replacements

  [[nodiscard]] std::span<slot> slots() const { return draft_->slots; }

  [[gnu::cold]] slot& add(const slot& wanted) {
    draft_->slots = {draft_->slots.data(), draft_->slots.size() + 1};
    slot& added = draft_->slots.back() = wanted;
    added.destinations = {destinations_, draft_->copies.size()};
    for (std::size_t index = 0; index < added.destinations.size(); ++index)
      *destinations_++ = index < wanted.destinations.size() ? wanted.destinations[index]
                                                            : destination{draft_->copies[index], nullptr};
    return added;
  }

  // What is added becomes the outermost replacement of its slot.
  [[gnu::cold]] void publish(std::span<replacement* const> added = {},
                             std::span<replacement* const> removed = {}) {
    for (slot& each : draft_->slots) {
      replacement** first = next_link_;
      for (replacement* link : added) {
        if (&draft_->slots[link->slot_index] == &each) *next_link_++ = link;
      }
      next_link_ = std::copy(each.replacements.begin(), each.replacements.end(), next_link_);
      for (const replacement* link : removed) next_link_ = std::remove(first, next_link_, link);
      each.replacements = {first, next_link_};
      each.target = each.destinations.front().target;
      each.direct = each.replacements.empty() && each.chooses_copy == nullptr ? each.target : nullptr;
    }
    os::must_protect(draft_->pages, PROT_READ);
    const os::unsealed writable{&owner_, sizeof owner_};
    if (const table* old = owner_.current.exchange(draft_)) {
      auto* retired = make_private<retired_table>();
      *retired = {old, process().libraries->retired};
      process().libraries->retired = retired;
    }
  }

 private:
  library& owner_;
  table* draft_;
  destination* destinations_;
  replacement** next_link_;
};

inline bool has_handles(const signature& type) {
  return type.find_handle([](const shape&) { return true; }) != nullptr;
}

// What a function's slot needs. Without a router, a call goes to the first copy.
[[gnu::cold]] inline router router_of(const slot& function) {
  const signature& type = *function.type;
  const bool is_remote = function.destinations.front().copy->compartment.remote != nullptr;
  if (function.destinations.size() > 1 && (is_remote || has_handles(type)))
    return process().libraries->routes_calls;
  const field* remade = type.find_handle(
      [](const shape& means) { return means.part != role::uses && means.layout->remade_by != nullptr; });
  return remade != nullptr ? remade->means.layout->remade_by : nullptr;
}

// Whether a call is still using a retired table; or, given a replacement, a slot that lists it.
[[gnu::cold]] inline bool is_pinned(const table& old, const replacement* listed = nullptr) {
  bool pinned = false;
  for_each_level([&](const level& each) {
    const word address = address_of(each.pinned.load(std::memory_order_acquire));
    // A reader may pin for a moment an address in a table that is gone, and that this one has replaced.
    const std::size_t index = (address - address_of(old.slots.data())) / sizeof(slot);
    if (index >= old.slots.size()) return;
    const auto& list = old.slots[index].replacements;
    pinned |= listed == nullptr || std::find(list.begin(), list.end(), listed) != list.end();
  });
  return pinned;
}

inline bool is_running(const replacement& reverted) {
  for (const retired_table* each = process().libraries->retired; each != nullptr; each = each->next) {
    if (is_pinned(*each->old, &reverted)) return true;
  }
  return false;
}

// Frees the tables that nobody uses. False if the kernel cannot fence other threads.
[[gnu::cold]] inline bool reclaim_tables() {
  if (!os::fence_all_threads()) return false;
  for (retired_table** link = &process().libraries->retired; *link != nullptr;) {
    retired_table* each = *link;
    if (is_pinned(*each->old)) {
      link = &each->next;
      continue;
    }
    *link = each->next;
    os::unmap_guarded(each->old->pages);
    destroy_private(each);
  }
  return true;
}

}  // namespace compart::detail
#pragma GCC visibility pop
