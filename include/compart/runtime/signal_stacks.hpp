#pragma once

#include <sys/syscall.h>

#include <csignal>

#include <compart/os/memory.hpp>

// glibc's other name for sigaction, which reaches the kernel whoever defines the first.
extern "C" int __sigaction(int, const struct sigaction*, struct sigaction*) noexcept;  // NOLINT

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The overflow of a library's stack is handled on the alternate stack, and a backtrace needs room there. So
// ours stands in while the application has none or a small one, and the application goes on seeing its own.
class signal_stacks {
 public:
  // After the thread's first call, and after each change of the application's.
  [[gnu::cold]] void ensure_room() {
    constexpr std::size_t enough = std::size_t{64} << 10;
    const stack_t present = note_present();
    if ((present.ss_flags & SS_ONSTACK) == 0 && present.ss_size < enough) install(own(0));
  }

  // A handler on the alternate stack is about to go on on another. The kernel would then start the
  // next handler on top of this one. It puts the present stack back when this one returns.
  [[gnu::cold]] void move_from_under_handler() {
    const stack_t present = note_present();
    if ((present.ss_flags & SS_ONSTACK) == 0) return;
    address_range next = own((index_of(present) + 1) % std::size(own_));
    word mask = ~word{0};
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &mask, sizeof mask);
    // The kernel refuses to change a stack that is in use.
    arch::compart_call_on_stack(
        &next, [](void* pages) { install(*static_cast<address_range*>(pages)); }, next.end());
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
  }

  // Whether the handler that is running has been put on an alternate stack only for our sake.
  [[nodiscard]] bool has_diverted(bool asks_for_alternate, word interrupted_stack) const {
    if (asks_for_alternate && applications_.ss_size != 0) return false;
    const address_range applications{address_of(applications_.ss_sp), applications_.ss_size};
    const auto is_alternate = [&](word address) {
      return applications.contains(address) || index_of({bytes_at(address), 0, 0}) != std::size(own_);
    };
    return is_alternate(address_of(__builtin_frame_address(0))) && !is_alternate(interrupted_stack);
  }

  [[nodiscard]] stack_t as_application_sees(const stack_t& kernels) const {
    if (index_of(kernels) == std::size(own_)) return kernels;
    stack_t seen = applications_;
    if (seen.ss_size != 0) seen.ss_flags |= kernels.ss_flags & SS_ONSTACK;
    return seen;
  }

  [[gnu::cold]] void release() const {
    if (index_of(of_kernel()) != std::size(own_)) syscall(SYS_sigaltstack, &applications_, nullptr);
    for (const address_range each : own_) {
      if (each.size != 0) os::unmap_guarded(each);
    }
  }

  static stack_t of_kernel() {
    stack_t present{};
    syscall(SYS_sigaltstack, nullptr, &present);
    return present;
  }

 private:
  static void install(address_range pages) {
    const stack_t ours{.ss_sp = pages.data(), .ss_flags = 0, .ss_size = pages.size};
    syscall(SYS_sigaltstack, &ours, nullptr);
  }

  // Their count if it is none of ours.
  [[nodiscard]] std::size_t index_of(const stack_t& stack) const {
    std::size_t index = 0;
    while (index < std::size(own_) && !own_[index].contains(stack.ss_sp)) ++index;
    return index;
  }

  stack_t note_present() {
    const stack_t present = of_kernel();
    if (index_of(present) == std::size(own_))
      applications_ = {present.ss_sp, present.ss_flags & ~SS_ONSTACK, present.ss_size};
    return present;
  }

  address_range own(std::size_t index) {
    if (own_[index].size == 0) own_[index] = os::map_guarded(std::size_t{256} << 10);
    return own_[index];
  }

  address_range own_[4];  // all but the first are for handlers that call libraries
  stack_t applications_{};
};

}  // namespace compart::detail
#pragma GCC visibility pop
