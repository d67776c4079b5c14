#pragma once

#include <sys/wait.h>

#include <list>
#include <memory>

#include <compart/control/client.hpp>
#include <compart/control/lineage.hpp>
#include <compart/os/task.hpp>
#include <compart/runtime/lock_order.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// For the lists of servers and workers, and for opening and closing the descriptors that a forked child must
// close.
inline constinit ordered_recursive_mutex control_mutex{lock_rank::control};

// A forked child that runs the same program, as its parent sees it.
class worker {
 public:
  explicit worker(lineage_page& page) : page_{page} {}
  worker(const worker&) = delete;
  worker& operator=(const worker&) = delete;
  ~worker() { munmap(&page_, arch::page_size); }

  [[nodiscard]] pid_t number() const { return seen_as_ != 0 ? seen_as_ : page_.worker; }

  // Whether it has ended or called exec. A fork that failed is known only by nobody's claiming the page.
  bool is_gone(os::nanoseconds patience) {
    lineage_page::stage reached = page_.progress;
    const bool is_awaited = reached == lineage_page::stage::unclaimed && os::now() - forked_at_ < patience;
    return !is_awaited && !page_.has_living_worker() &&
           page_.progress.compare_exchange_strong(reached, lineage_page::stage::given_up);
  }

  [[nodiscard]] bool is_alive() const { return page_.has_living_worker(); }

  enum class fate : std::uint8_t { lives, has_left, has_died };  // it leaves by exit or by exec

  [[nodiscard]] fate present_fate() const {
    if (is_alive()) return fate::lives;
    return page_.has_exited_in_order || os::task_facts{"/proc", number()}.runs_user_code() ? fate::has_left
                                                                                           : fate::has_died;
  }

  // Nothing if it is gone. A request that `stands` is still served by a stopped worker when that goes on.
  // Throws std::runtime_error.
  std::optional<nlohmann::json> ask(const control_request& asked, time_t patience_seconds,
                                    bool stands = false) {
    const lineage_page::digest digest = lineage_page::digest_of(asked);
    // It may be starting, ending, or about to listen again after it closed every descriptor.
    const os::nanoseconds limit = os::now() + 2 * os::second;
    for (; !is_gone(5 * os::second); os::sleep_for(2 * os::millisecond)) {
      if (auto answer = ask_once(asked, digest, patience_seconds, stands)) return answer;
      if (os::now() > limit && page_.has_living_worker()) refuse("it does not answer");
    }
    return std::nullopt;
  }

 private:
  class vouching {
   public:
    vouching(worker& asked, const lineage_page::digest& digest, bool stands) : stands_{stands} {
      for (std::size_t index = 0; voucher_ == nullptr; ++index) {
        if (index == std::size(asked.is_in_use_)) refuse("it does not answer");
        if (asked.page_.vouchers[index].is_open || asked.is_in_use_[index].exchange(true)) continue;
        voucher_ = &asked.page_.vouchers[index];
        is_in_use_ = &asked.is_in_use_[index];
      }
      voucher_->request = digest;
      voucher_->is_open = true;
    }
    vouching(const vouching&) = delete;
    vouching& operator=(const vouching&) = delete;
    ~vouching() {
      if (!stands_) voucher_->is_open = false;
      *is_in_use_ = false;
    }

    [[nodiscard]] bool is_redeemed() const { return !voucher_->is_open; }

   private:
    lineage_page::voucher* voucher_ = nullptr;
    std::atomic<bool>* is_in_use_ = nullptr;
    bool stands_;
  };

  std::optional<nlohmann::json> ask_once(const control_request& asked, const lineage_page::digest& digest,
                                         time_t patience_seconds, bool stands) {
    page_.parents_user = geteuid();
    const owned_descriptor link = connect_to(page_.socket(), patience_seconds);
    // A stranger may have taken the name, if the worker has just closed its socket.
    const pid_t peer = link.is_open() ? peer_of(link.get()).pid : 0;
    if (siginfo_t state{};
        peer <= 0 || waitid(P_PID, static_cast<id_t>(peer), &state, WEXITED | WNOHANG | WNOWAIT) != 0)
      return std::nullopt;
    seen_as_ = peer;
    const vouching vouched{*this, digest, stands};
    std::optional<nlohmann::json> answer = exchange(link, asked);
    return vouched.is_redeemed() ? std::move(answer) : std::nullopt;
  }

  lineage_page& page_;
  os::nanoseconds forked_at_ = os::now();
  std::atomic<pid_t> seen_as_ = 0;
  std::atomic<bool> is_in_use_[std::extent_v<decltype(lineage_page::vouchers)>] = {};
};

// The children that a process has forked while it had a control server.
class worker_list {
 public:
  static worker_list& of_process() {
    static auto& workers = *new worker_list;
    return workers;
  }

  [[nodiscard]] std::list<std::shared_ptr<worker>> all() const {
    const os::locked lock{control_mutex};
    return workers_;
  }

  // The rest needs the mutex. Before a fork: the page for the child, or null.
  lineage_page* add() {
    workers_.remove_if([](const std::shared_ptr<worker>& each) { return each->is_gone(60 * os::second); });
    const address_range shared =
        os::map_pages(0, arch::page_size, os::read_write, MAP_SHARED | MAP_ANONYMOUS);
    if (shared.size == 0) return nullptr;
    auto* page = new (shared.data()) lineage_page{};
    workers_.push_back(std::make_shared<worker>(*page));
    return page;
  }

  // In the child, which does not have its siblings' pages. A list keeps them, so that a leak checker stays
  // quiet.
  void abandon() { abandoned_.splice(abandoned_.end(), workers_); }

 private:
  std::list<std::shared_ptr<worker>> workers_, abandoned_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
