#pragma once

#include <algorithm>
#include <cstring>
#include <new>

#include <compart/os/sync.hpp>
#include <compart/state/private_memory.hpp>
#include <compart/table/table.hpp>
#include <compart/thread/levels.hpp>

// The writer's side of the tables. Everything here needs the registry's mutex.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct retired_table {
  const table* old;
  retired_table* next;
};

struct library_registry {
  os::mutex mutex;
  library* first;
  retired_table* retired;
  replacement* reverted;  // but perhaps still running
};

// A writable copy of a library's table, until it is published.
class table_draft {
 public:
  [[gnu::cold]] table_draft(library& owner, std::size_t added_slots) : owner_{owner} {
    const table* old = owner.current;
    const std::span<const slot> slots = old != nullptr ? old->slots : std::span<slot>{};
    std::size_t links = 1;
    for (const slot& each : slots) links += each.replacements.size();
    const std::size_t capacity = slots.size() + added_slots;
    const address_range pages =
        os::map_guarded(sizeof(table) + capacity * sizeof(slot) + links * sizeof(void*));
    auto* first = reinterpret_cast<slot*>(pages.begin + sizeof(table));
    std::copy(slots.begin(), slots.end(), first);
    draft_ = new (pages.data()) table{pages, {first, slots.size()}};
    next_link_ = reinterpret_cast<replacement**>(first + capacity);
  }

  // Returns the index of the slot with this name, adding it if there is none.
  [[gnu::cold]] std::size_t find_or_add(const slot& wanted) {
    std::span<slot>& slots = draft_->slots;
    for (std::size_t index = 0; index < slots.size(); ++index) {
      if (std::strcmp(slots[index].name, wanted.name) == 0) return index;
    }
    slots = {slots.data(), slots.size() + 1};
    slots.back() = wanted;
    return slots.size() - 1;
  }

  // Makes `added` the outermost replacement of one slot, and leaves `removed` out. Either may be null.
  [[gnu::cold]] void publish(std::size_t index = 0, replacement* added = nullptr,
                             const replacement* removed = nullptr) {
    for (slot& each : draft_->slots) {
      replacement** first = next_link_;
      if (added != nullptr && &each == &draft_->slots[index]) *next_link_++ = added;
      next_link_ = std::remove_copy(each.replacements.begin(), each.replacements.end(), next_link_, removed);
      each.replacements = {first, next_link_};
      each.direct = each.replacements.empty() ? each.target : nullptr;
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
  replacement** next_link_;
};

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
