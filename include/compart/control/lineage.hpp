#pragma once

#include <linux/futex.h>
#include <poll.h>
#include <sodium.h>

#include <atomic>

#include <compart/control/protocol.hpp>
#include <compart/live/kept_descriptor.hpp>
#include <compart/os/memory.hpp>
#include <compart/os/sync.hpp>

// How a worker and its parent know each other. A PID would not do: it means another process in another
// namespace, or later. They share a page that only those two have, and that outlasts a change of user and the
// closing of every descriptor. Requests go through a socket, and the parent vouches for each in the page,
// which so holds no secret.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct lineage_page {
  enum class stage : std::uint32_t { unclaimed, claimed, given_up };
  using digest = std::array<unsigned char, crypto_generichash_BYTES>;

  struct voucher {
    std::atomic<bool> is_open;
    digest request;
  };

  static digest digest_of(const control_request& asked) {
    crypto_generichash_state state;
    digest made;
    crypto_generichash_init(&state, nullptr, 0, made.size());
    const std::string line = asked.first_line();
    for (const std::string* part : {&line, &asked.file})
      crypto_generichash_update(&state, reinterpret_cast<const unsigned char*>(part->data()), part->size());
    crypto_generichash_final(&state, made.data(), made.size());
    return made;
  }

  [[nodiscard]] std::string socket() const {
    return fmt::format("@compart-worker-{:016x}", socket_number.load());
  }

  // The parent only reads the locks' words, since locking would follow pointers that a worker can write.
  [[nodiscard]] bool has_living_worker() const {
    return std::ranges::any_of(signs_of_life, [](const pthread_mutex_t& each) {
      return (__atomic_load_n(&each.__data.__lock, __ATOMIC_SEQ_CST) & FUTEX_TID_MASK) != 0;
    });
  }

  // Robust locks, which the kernel lets go of when their threads end or the worker calls exec. One is held by
  // the thread that forked, and one by the control server's.
  pthread_mutex_t signs_of_life[2];
  std::atomic<stage> progress;
  std::atomic<bool> has_exited_in_order;
  std::atomic<pid_t> worker;  // as it sees itself, for messages
  std::atomic<std::uint64_t> socket_number;
  std::atomic<uid_t> parents_user;
  voucher vouchers[64];
};
static_assert(sizeof(lineage_page) <= arch::page_size);

// A worker's end of it.
class parent_link {
 public:
  // In the child of the fork. `handle` is a pidfd for the parent, if its end matters.
  parent_link(lineage_page& page, pid_t parent, kept_descriptor handle)
      : page_{page}, parent_{parent}, handle_{std::move(handle)} {
    os::advise({address_of(&page), arch::page_size}, MADV_DONTFORK);
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    for (const int each : {0, 1}) pthread_mutex_init(&page.signs_of_life[each], &robust);
    pthread_mutexattr_destroy(&robust);
    page.worker = worker_;
    pthread_mutex_lock(&page.signs_of_life[0]);
    auto expected = lineage_page::stage::unclaimed;
    page.progress.compare_exchange_strong(expected, lineage_page::stage::claimed);
  }

  // A child that was not made by fork() has this object, and not the page.
  [[nodiscard]] bool is_of_this_process() const { return getpid() == worker_; }

  void note_orderly_exit() { page_.has_exited_in_order = true; }

  // These two are for the control server's thread.
  void begin_serving() {
    pthread_mutex_lock(&page_.signs_of_life[1]);
    if (page_.progress == lineage_page::stage::given_up)
      os::say("worker {} cannot be reached by repairs: it started too slowly for its parent.", getpid());
  }
  void end_serving() { pthread_mutex_unlock(&page_.signs_of_life[1]); }

  // New each time, so that nobody can take it first.
  std::string new_socket() {
    std::uint64_t number = 0;
    randombytes_buf(&number, sizeof number);
    page_.socket_number = number;
    return page_.socket();
  }

  // It only spares the worker from reading strangers' requests.
  [[nodiscard]] bool may_be_parent(const ucred& peer) const {
    return !knows_parents_user_ || peer.uid == page_.parents_user;
  }
  // In another user namespace it has another number.
  void forget_parents_user() { knows_parents_user_ = false; }

  // A voucher serves once.
  bool redeem(const control_request& asked) {
    const lineage_page::digest wanted = lineage_page::digest_of(asked);
    return std::ranges::any_of(page_.vouchers, [&](lineage_page::voucher& each) {
      return each.is_open && each.request == wanted && each.is_open.exchange(false);
    });
  }

  // Readable once the parent has ended. Negative if the caller has to ask now and then.
  int parent_handle() {
    if (!handle_.is_open() && getppid() == parent_)
      handle_ = kept_descriptor{static_cast<int>(syscall(SYS_pidfd_open, parent_, 0))};
    return handle_.get();
  }

  // A parent in another PID namespace has no number here.
  [[nodiscard]] bool has_parent_ended() const {
    if (const pid_t present = getppid(); present != 0) return present != parent_;
    pollfd ended{handle_.get(), POLLIN, 0};
    return poll(&ended, 1, 0) > 0;
  }

  void close_handle() { handle_ = {}; }

 private:
  lineage_page& page_;
  pid_t parent_, worker_ = getpid();
  kept_descriptor handle_;
  bool knows_parents_user_ = true;
};

}  // namespace compart::detail
#pragma GCC visibility pop
