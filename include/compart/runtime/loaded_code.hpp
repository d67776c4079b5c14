#pragma once

#include <atomic>
#include <span>

#include <compart/runtime/process.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Their paths start so, which tells them from other modules while they are being loaded.
inline constexpr std::string_view loaded_code_folder = "/proc/./";

// Where patches and further copies of libraries lie. Their code counts as a library's, and the gate notes
// when a pointer into one reaches the application, which may keep it for good.
struct loaded_code_registry {
  struct entry {
    std::atomic<word> begin, end;  // the end is zero while it is free
    std::atomic<bool> handed_out;
    const char* name;  // for backtraces; null for a library's first copy
  };

  loaded_code_registry() {}  // NOLINT(modernize-use-equals-default): that would be deleted

  // Null if the address is in none.
  entry* containing(word address) {
    return count.load(std::memory_order_relaxed) != 0 ? search(address) : nullptr;
  }

  // One writer at a time. Null if there is no room.
  entry* add(address_range code, const char* name = nullptr) {
    std::size_t index = 0;
    while (index < count && entries[index].end != 0) ++index;
    if (index == std::size(entries)) return nullptr;
    entries[index].handed_out = false;
    entries[index].name = name;
    entries[index].begin = code.begin;
    entries[index].end = code.end();
    count = std::max(count.load(), index + 1);
    return &entries[index];
  }

  void remove(entry& removed) {
    removed.end = 0;
    while (count != 0 && entries[count - 1].end == 0) --count;
  }

  std::atomic<std::size_t> count, loads;
  std::atomic<std::size_t> constant_bytes;  // copied out of them
  // In a union, so that no constructor faults their pages in. They are zero already.
  union {
    entry entries[1024];
  };

 private:
  [[gnu::noinline]] entry* search(word address) {
    for (entry& each : std::span{entries, count.load(std::memory_order_acquire)}) {
      if (address < each.end && address >= each.begin) return &each;
    }
    return nullptr;
  }
};

// For a pointer that the application has or is about to get. False if it is not into such code.
inline bool keep_code_loaded(word address) {
  loaded_code_registry::entry* found = process().loaded_code->containing(address);
  if (found != nullptr) found->handed_out = true;
  return found != nullptr;
}

}  // namespace compart::detail
#pragma GCC visibility pop
