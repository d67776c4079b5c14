#pragma once

#include <atomic>

#include <compart/describe/signature.hpp>
#include <compart/os/message.hpp>
#include <compart/runtime/levels.hpp>
#include <compart/runtime/lock_order.hpp>
#include <compart/runtime/process.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct wrapped_function;

// The application's functions that libraries may call. A program has few, so entries stay for good, and a
// stub works from any thread and in any later call.
struct callback_registry {
  // For a function of a library's, whose stub the application calls.
  struct method_facts {
    const field* what;  // null for any other
    const wrapped_function* shown_in;
    call_site site;
    bool is_isolated;
  };

  struct entry {
    word function, stub;
    const signature* type;
    method_facts method;
    bool needs_safe;  // it is an allocator hook that has been seen to
  };

  callback_registry() {}  // NOLINT(modernize-use-equals-default): that would be deleted

  template <class Match>
  const entry* find(Match match) const {
    const entry* end = entries + count.load(std::memory_order_acquire);
    for (const entry* each = entries; each != end; ++each) {
      if (match(*each)) return each;
    }
    return nullptr;
  }

  // Null if the address is no stub.
  [[nodiscard]] const entry* behind(word stub) const {
    return find([&](const entry& each) { return each.stub == stub; });
  }

  [[gnu::noinline]] const entry& entry_for(word function, const signature& type,
                                           word (*numbered_stub)(std::size_t), method_facts method = {}) {
    const auto serves = [&](const entry& each) {
      return (each.function == function && each.type == &type) || each.stub == function;
    };
    if (const entry* found = find(serves)) return *found;
    const os::locked lock{mutex};
    if (const entry* found = find(serves)) return *found;
    const std::size_t index = count;
    if (index == std::size(entries)) {
      os::die("more than {} different functions were given to wrapped libraries as callbacks.", index);
    }
    for (const field& item : type.parameters)
      has_resizing_hook = has_resizing_hook ||
                          (item.means.is == kind::deallocation && type.result.means.is == kind::allocation);
    entries[index] = {function, numbered_stub(index), &type, method, false};
    count.store(index + 1, std::memory_order_release);
    return entries[index];
  }

  ordered_mutex mutex{lock_rank::callbacks};
  std::atomic<bool> has_resizing_hook;
  std::atomic<bool> program_uses_safe;  // it includes compart, and does not only run under it
  std::atomic<std::size_t> count;
  // In a union, so that no constructor faults their pages in. They are zero already.
  union {
    entry entries[arch::callback_stub_count];
  };
};

}  // namespace compart::detail
#pragma GCC visibility pop
