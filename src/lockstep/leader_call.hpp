#pragma once

#include "follower_call.hpp"
#include "helper/call.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// A call in the leader, each step of which the followers repeat. They get the leader's inputs at the same
// addresses, so only pointers to their own memory have to be translated, and their answers are compared with
// its.
class leader_call final : public helper_call {
 public:
  leader_call(ledger& records, const library_call& call, program& code, std::shared_ptr<helper> leader,
              bool may_differ);
  ~leader_call() override;

  // A sanitizer's finding in a follower says more than what it led to in another variant.
  breach best_account(const breach& found) override;

 private:
  struct shared_part;

  // Calls step(follower's call, bytes), now or from each follower's thread.
  template <class Step>
  void each(std::string_view bytes, Step step);
  [[nodiscard]] bool comes_from_hook() const;
  void answer(const wire::message& answered);
  void repeat_service(wire::service asked, word argument, word pointer_made = 0);

  void before_lending() override;
  void run(wire::message& request) override;
  void before_commit() override;
  void on_callback(wire::message& message) override;
  void on_system_call(wire::message& message) override;
  void note_effect(const wire::message& call, std::string_view path) override;
  void unwind() override;
  std::string random_bytes(std::size_t size) override;

  void note_given(library_address place, std::string_view content, bool holds_pointers) override;
  void note_taken(const taken_data& data) override;
  void write(const field& what, library_address to, std::string_view content, bool holds_pointers) override;
  void release_result(library_address block) override;
  library_address place_within(library_address start, std::size_t offset) override;
  library_address open_stream(int number) override;
  void close_stream(library_address stream) override;
  void forget_handle(handle_record& ended) override;

  lockstep& group_;
  const bool may_differ_;
  std::shared_ptr<shared_part> followers_;
  std::size_t hook_allocations_ = 0;
  bool followers_await_answer_ = false, is_in_hook_ = false;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
