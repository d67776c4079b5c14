#pragma once

#include <compart/runtime/levels.hpp>
#include <functional>

#include "helper/helper_process.hpp"
#include "translation.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

struct follower {
  explicit follower(std::shared_ptr<helper> running) : process{std::move(running)} {}

  const std::shared_ptr<helper> process;
  translation pointers;
  std::map<const line*, channel_line*> lines;  // by the leader's; under the helper's mutex for lines
  ordered_mutex opening{lock_rank::follower_pages};
  std::size_t pieces_opened = 0;
  std::uint64_t steps_done = 0;  // under the queue's mutex
};

// The helpers that follow one leader. In strict lockstep the calling thread takes each through every step. In
// selective lockstep the steps wait in one queue, in the order in which the leader's memory was used, and
// each follower has a thread.
class lockstep final : public helper_group, public std::enable_shared_from_this<lockstep> {
 public:
  struct origin {
    call_site site;
    bool fails_calls;
  };

  // The first of them leads. Throws std::runtime_error.
  static void join(const std::vector<std::shared_ptr<helper>>& all, bool is_selective);

  lockstep(const std::shared_ptr<helper>& leader, bool selective)
      : is_selective{selective},
        leader_name{leader->variant_name},
        leader_stubs{leader->stubs},
        leader_{leader} {}

  lockstep(const lockstep&) = delete;
  lockstep& operator=(const lockstep&) = delete;
  ~lockstep();

  // Calls step(follower, bytes) for each.
  template <class Step>
  void run(const origin& from, std::string_view bytes, Step step) {
    if (is_selective) return enqueue({from, std::string{bytes}, std::move(step)}, true);
    for (follower& each : members) run_named(each, [&] { step(each, bytes); });
  }

  // For a step that does not speak to a helper. It neither waits nor throws a breach.
  void tidy(const std::function<void(follower&)>& step);

  void add_members_to(std::vector<std::shared_ptr<helper>>& all) const override;
  void await() override;
  void end() override;

  // Of the leader's arena.
  [[nodiscard]] std::vector<region::piece> opened_since(std::size_t count) const;
  void give_back(const room& lent) override;

  const bool is_selective;
  const std::string leader_name;
  const word leader_stubs;
  std::deque<follower> members;

 private:
  struct queued_step {
    origin from;
    std::string bytes;
    std::function<void(follower&, std::string_view)> run;
  };

  template <class Work>
  static void run_named(const follower& who, Work work) try {
    work();
  } catch (breach& found) {
    if (found.variant.empty()) found.variant = who.process->variant_name;
    throw;
  }

  void enqueue(queued_step added, bool may_wait);
  void start_thread(follower& who);
  void drive(follower& who);
  const queued_step* next_step(follower& who, bool has_done_one);
  void fail(const origin& from, const breach& found);

  const std::weak_ptr<helper> leader_;
  ordered_mutex mutex_{lock_rank::lockstep_queue};
  os::condition has_steps_, has_room_;
  std::deque<queued_step> queue_;
  std::uint64_t steps_dropped_ = 0;
  std::size_t queued_bytes_ = 0;
  bool is_over_ = false;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
