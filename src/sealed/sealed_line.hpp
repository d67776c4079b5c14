#pragma once

#include "guest_thread.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote::sealed {

class sealed_copy;

// The application's thread runs the library itself. Each open call has a stack of its own, since fibers may
// answer in any order.
class sealed_line final : public line {
 public:
  sealed_line(sealed_copy& copy, std::size_t stack_size);

  void take_turn(wire::message& message, patience& wait) override;
  bool stop(patience& wait) override { return forget(wait), true; }
  void forget(patience& ended) override;
  [[nodiscard]] bool was_heard() const override { return calls_begun_ == sent; }

  // Its thread is gone, by its own end or by a fork.
  void forget_all();

  const std::shared_ptr<switchboard> board = std::make_shared<switchboard>();
  guest_thread thread;

 private:
  struct open_call {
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

  sealed_copy& copy_;
  enclosure& place_;
  const std::size_t stack_size_;
  call_vector<open_call> open_;
  call_vector<address_range> spare_stacks_;
  std::uint32_t calls_begun_ = 0;
  const patience* running_for_ = nullptr;
};

}  // namespace compart::detail::remote::sealed
#pragma GCC visibility pop
