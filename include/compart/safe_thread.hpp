#pragma once

#include <compart/platform/check.hpp>

#ifdef COMPART_DETAIL_HAS_CXX_NAMES
#include <functional>
#include <thread>

#include <compart/compart.hpp>

namespace compart {

/// Like std::thread, but its function runs on a stack in SAFE, and it joins when it is destroyed. Under
/// mprotect the constructor throws std::system_error.
class safe_thread {
 public:
  safe_thread() = default;

  template <class Function, class... Args,
            class = std::enable_if_t<!std::is_same_v<std::decay_t<Function>, safe_thread>>>
  explicit safe_thread(Function&& function, Args&&... args) {
#ifdef COMPART_DETAIL_PROTECTS
    detail::start();
    if (detail::uses_page_lock()) detail::throw_second_thread("a thread's stack");
#endif
    // Not pthread_attr_setstack, which would put the thread's control block in SAFE too.
    thread_ = std::thread{[](auto&&... call) {
                            run_on_safe_stack([&] { std::invoke(std::forward<decltype(call)>(call)...); });
                          },
                          std::forward<Function>(function), std::forward<Args>(args)...};
  }

  safe_thread(safe_thread&&) noexcept = default;
  safe_thread& operator=(safe_thread&& other) noexcept {
    if (this == &other) return *this;
    if (joinable()) join();
    thread_ = std::move(other.thread_);
    return *this;
  }
  ~safe_thread() {
    if (joinable()) join();
  }

  [[nodiscard]] bool joinable() const noexcept { return thread_.joinable(); }
  [[nodiscard]] std::thread::id get_id() const noexcept { return thread_.get_id(); }
  [[nodiscard]] std::thread::native_handle_type native_handle() { return thread_.native_handle(); }
  void join() { thread_.join(); }
  void detach() { thread_.detach(); }

 private:
  std::thread thread_;
};

}  // namespace compart
#endif
