#pragma once

#include <compart/platform/check.hpp>

#ifdef COMPART_DETAIL_PROTECTS
#include <optional>
#include <type_traits>

#include <compart/os/sanitizers.hpp>
#include <compart/safe.hpp>
#include <compart/start/sole_thread.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A block of SAFE with a guard at the bottom. Freeing it wipes it.
class safe_stack {
 public:
  static constexpr std::size_t size = std::size_t{8} << 20;

  [[gnu::noinline]] safe_stack() {
    const safe_hold open;
    // A signal handler cannot use this stack until the fault handler, on another, has given it the key.
    innermost_level();
    const std::size_t guard_size = uses_page_lock() ? arch::huge_page_size : stack_guard_size;
    block_.reset(static_cast<std::byte*>(safe_alloc(size + 2 * guard_size)));
    guard_ = {round_up(address_of(block_.get()), guard_size), guard_size};
    limits_threads_ = hold_to_one_thread(reason);
    if (uses_page_lock()) process().pages->set_guard(guard_);
    os::must_protect(guard_, PROT_NONE);
  }

  safe_stack(const safe_stack&) = delete;
  safe_stack& operator=(const safe_stack&) = delete;

  [[gnu::noinline]] ~safe_stack() {
    visit_.finish();
    arch::clear_vector_registers();
    const os::errno_keeper keeper;
    const safe_hold open;
    if (uses_page_lock()) process().pages->set_guard({});
    os::must_protect(guard_, os::read_write);
    os::forget_frames(usable());
    if (limits_threads_) allow_more_threads(reason);
  }

  template <class Work>
  void run(Work work) {
    struct request {
      Work& work;
      os::stack_visit& visit;
    } asked{work, visit_};
    visit_.depart(usable());
    arch::compart_call_on_stack(
        &asked,
        [](void* pointer) {
          const request& given = *static_cast<request*>(pointer);
          struct stay {
            os::stack_visit& visit;
            ~stay() { visit.start_back(); }
          } const here{given.visit};
          given.visit.arrive();
          given.work();
        },
        usable().end());
  }

 private:
  static constexpr const char* reason = "a stack";

  [[nodiscard]] address_range usable() const { return {guard_.end(), size}; }

  safe_ptr<std::byte> block_;
  address_range guard_;
  os::stack_visit visit_;
  bool limits_threads_ = false;
};

// Not inlined, or the work's locals could join the caller's frame.
template <class Work>
[[gnu::noinline]] void on_safe_stack(Work work) {
  if (is_safe(__builtin_frame_address(0))) return work();
  safe_stack{}.run(work);
}

}  // namespace compart::detail
#pragma GCC visibility pop

#pragma GCC visibility push(hidden)
namespace compart {

/// Calls `work` on a stack of 8 MiB in SAFE, and returns its result or passes on its exception. The stack and
/// the vector registers are wiped afterwards. Under mprotect it throws std::system_error if there is another
/// thread.
template <class Work>
std::invoke_result_t<Work> run_on_safe_stack(Work&& work) {
  using result = std::invoke_result_t<Work>;
  if constexpr (std::is_void_v<result>) {
    detail::on_safe_stack([&] { std::forward<Work>(work)(); });
  } else {
    struct holder {
      result value;
    };
    std::optional<holder> made;
    detail::on_safe_stack([&] { made.emplace(holder{std::forward<Work>(work)()}); });
    return std::forward<result>(made->value);  // NOLINT(bugprone-unchecked-optional-access): or it threw
  }
}

}  // namespace compart
#pragma GCC visibility pop

#elif defined(COMPART_DETAIL_STANDS_IN)
#include <utility>

namespace compart {

template <class Work>
decltype(auto) run_on_safe_stack(Work&& work) {
  return std::forward<Work>(work)();
}

}  // namespace compart
#endif
