#pragma once

#include <compart/os/memory.hpp>

// What a sanitizer has to be told about stacks and heaps that it did not make. Weak, since it may be absent.
extern "C" {
// NOLINTBEGIN(bugprone-reserved-identifier)
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void*, std::size_t);
[[gnu::weak]] void __lsan_do_leak_check();
[[gnu::weak]] void __lsan_register_root_region(const void*, std::size_t);
[[gnu::weak]] void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);
[[gnu::weak]] void __tsan_acquire(void*);
// NOLINTEND(bugprone-reserved-identifier)
}

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

inline bool has_address_sanitizer() { return __asan_unpoison_memory_region != nullptr; }

inline bool has_thread_sanitizer() { return __tsan_acquire != nullptr; }

// For frames that were left without returning.
inline void forget_frames(address_range stack) {
  if (has_address_sanitizer()) __asan_unpoison_memory_region(stack.data(), stack.size);
}

// Pointers in this memory keep malloc's blocks alive.
inline void search_for_pointers(address_range memory) {
  if (__lsan_register_root_region != nullptr) __lsan_register_root_region(memory.data(), memory.size);
}

inline bool has_leak_sanitizer() { return __lsan_do_leak_check != nullptr; }

// In place of its search at the end of the process.
inline void search_for_leaks() { __lsan_do_leak_check(); }

// A move to another stack and back. Call the four steps in order.
class stack_visit {
 public:
  void depart(address_range stack) {
    if (watched()) __sanitizer_start_switch_fiber(&frames_, stack.data(), stack.size);
  }
  void arrive() {
    if (watched()) __sanitizer_finish_switch_fiber(nullptr, &home_, &home_size_);
  }
  void start_back() {
    if (watched()) __sanitizer_start_switch_fiber(&visiting_frames_, home_, home_size_);
  }
  void finish() {
    if (!watched()) return;
    // ASan frees its store of the visit's frames only on a move that does not save it. That could not be the
    // move back, when a frame was still in use, so there is one more, from here to here.
    __sanitizer_finish_switch_fiber(visiting_frames_, nullptr, nullptr);
    __sanitizer_start_switch_fiber(nullptr, home_, home_size_);
    __sanitizer_finish_switch_fiber(frames_, nullptr, nullptr);
  }

 private:
  static bool watched() { return __sanitizer_start_switch_fiber != nullptr; }

  void* frames_ = nullptr;
  void* visiting_frames_ = nullptr;
  const void* home_ = nullptr;
  std::size_t home_size_ = 0;
};

}  // namespace compart::detail::os
#pragma GCC visibility pop
