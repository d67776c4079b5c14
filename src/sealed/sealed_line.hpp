#pragma once

#include "guest_thread.hpp"
#include "helper/call.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote::sealed {

class sealed_copy;

// The application's thread runs the library itself. Each open call has a stack of its own, since fibers may
// answer in any order.
class sealed_line final : public line, public begun_call {
 public:
  sealed_line(sealed_copy& copy, std::size_t stack_size);

  void take_turn(wire::message& message, patience& wait) override;
  bool halt(patience& wait) override { return forget(wait), true; }
  void forget(patience& ended) override;
  [[nodiscard]] bool was_heard() const override { return true; }

  // The short cut. It needs an idle line that has made a call before. Unless the first returns true, the next
  // turn goes on with the same call.
  [[nodiscard]] bool can_cut_short() const {
    return !is_busy.load(std::memory_order_relaxed) && !spare_stacks_.empty();
  }
  bool call_with_numbers(word target, const word (&values)[arch::short_cut_arguments], word& result);
  void abandon() override;
  void destroy() override { const std::shared_ptr<helper> may_be_last = std::move(in); }

  // Its thread is gone, by its own end or by a fork.
  void forget_all();

  const std::shared_ptr<switchboard> board = std::make_shared<switchboard>();
  guest_thread thread;

 private:
  struct open_call {
    open_call(const task& begun, patience* by, wire::verb verb, word more)
        : work{begun}, owner{by}, began_as{verb}, detail{more} {}

    task work;
    patience* owner;
    wire::verb began_as;
    word detail;                          // its form, or the service
    relayed_question* relayed = nullptr;  // that it is answering for a thread of the library's
  };

  // False if it needs the compartment's own code.
  bool serve_here(wire::message& request);
  open_call& begin(const wire::message& request, patience& wait);
  open_call& resume(const wire::message& answer, const patience& wait);
  void go_on(open_call& call, wire::message& message);
  void finish(open_call& call, wire::message& message);
  void close(open_call& call);
  void count_calls(int change) const {
    board->open_calls.store(board->open_calls.load(std::memory_order_relaxed) + change,
                            std::memory_order_relaxed);
  }

  sealed_copy& copy_;
  enclosure& place_;
  const std::size_t stack_size_;
  call_vector<open_call> open_;
  call_vector<address_range> spare_stacks_;
  std::optional<task> begun_;  // by the short cut, on the last of the spare stacks
  const patience* running_for_ = nullptr;
};

}  // namespace compart::detail::remote::sealed
#pragma GCC visibility pop
