#pragma once

#include <compart/live/refusal.hpp>
#include <compart/os/file_identity.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A descriptor that compart keeps in a program which does not know of it. Such a program may close every
// descriptor, or dup2 onto a low number, so this one moves out of the way and notices if its number has gone
// to another file.
class kept_descriptor {
 public:
  kept_descriptor() = default;
  explicit kept_descriptor(int number) : number_{number} {
    if (number_ < 0) return;
    const rlimit limit = os::limit_on(RLIMIT_NOFILE);
    if (const int high = fcntl(number, F_DUPFD_CLOEXEC, std::min<rlim_t>(limit.rlim_cur / 2, 512)); high >= 0)
      close(std::exchange(number_, high));
    identity_ = os::identity_of(number_);
  }
  kept_descriptor(kept_descriptor&& other) noexcept { *this = std::move(other); }
  kept_descriptor& operator=(kept_descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    std::swap(identity_, other.identity_);
    return *this;
  }
  ~kept_descriptor() {
    if (is_open()) close(number_);
  }

  // Negative once it is lost. It costs a system call.
  [[nodiscard]] int get() const {
    return number_ >= 0 && os::identity_of(number_) == identity_ ? number_ : -1;
  }
  [[nodiscard]] bool is_open() const { return get() >= 0; }

 private:
  int number_ = -1;
  os::file_identity identity_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
