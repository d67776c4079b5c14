#pragma once

#include <compart/gate/call.hpp>

#include "handles.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace remote {

class program;

// One call of a library's function in a helper. The helper is believed in nothing: each value is read once,
// and no pointer of its own reaches the application where that would follow it.
class remote_call final : public conversation {
 public:
  remote_call(program& code, std::shared_ptr<helper> other, const continuation& call, const word* arguments);

  ~remote_call() override { innermost = outer_; }

  static void* operator new(std::size_t size) { return allocate_for_call(size); }
  static void operator delete(void* block) { free_for_call(block); }

  result_words make();

  // After a breach or a refusal.
  void give_up();
  // After a jump or an exception from a callback, or the thread's cancellation.
  void abandon() noexcept;

  // After the helper has died.
  [[nodiscard]] bool is_past_cut_copy(word address) const;
  [[nodiscard]] bool can_be_repeated(bool even_if_begun) const;

 private:
  struct used_handle {
    const field* what;
    handle_pointer state;
  };

  // call.cpp
  void find_handles();
  void start_followers();
  [[nodiscard]] wire::call_form form() const;
  [[nodiscard]] remote_handle* subject() const;
  [[nodiscard]] remote_handle* handle_in(const field& what) const;
  [[nodiscard]] holdings& own_holdings();
  void drop_early_route();

  // commit.cpp
  void commit(word result);
  void commit_to(remote_handle& subject, const shape& means, word result);
  void keep_grants(remote_handle& subject, bool only_answers);
  void keep_answers(remote_handle& subject);
  void keep_loans(remote_handle& subject);
  void keep_pending_input(remote_handle& subject);
  void end_handle_in_helper(remote_handle& ended);
  void remember_getters(remote_handle& subject);

  // lend.cpp
  void lend_arguments(word* lent);
  word lend(const field& what, word pointer, const siblings& around, const lent_memory* parent = nullptr);
  word lend_element(const field& what, word pointer, const siblings& around, const lent_memory* parent);
  lent_memory& add_loan(lent_memory::type of, const field& what, const lent_memory* parent, word original,
                        std::size_t size);
  lent_memory& lend_bytes(const field& what, word pointer, std::size_t size, flow way,
                          const lent_memory* parent);
  word lend_structs(const field& what, word pointer, const siblings& around);
  void lend_in_place(const record& type, std::byte* bytes);
  word lend_record(const field& what, word pointer, const block* shadow, const remote_handle* handle);
  word lend_field(const field& item, const lent_memory& owner, const remote_handle* handle);
  word lend_handle(const field& what, word pointer);
  word lend_callback(const field& what, word function);
  word lend_indirect(const field& what, word pointer, const siblings& around, const lent_memory* parent);
  word lend_rows(const field& what, word pointer, std::span<const word> rows, std::size_t row_size);
  word lend_back(const field& what, word pointer);
  void add_grant(const field& what, word value);
  void refresh_standing_loans();
  void show_new_loans();
  void show_to_followers(const lent_memory& lent);

  // cursors.cpp
  word lend_cursor(const field& what, const siblings& around, const lent_memory& owner);
  word lend_pinned(const field& what, word pointer, std::size_t size, std::size_t skipped,
                   const lent_memory& owner);

  // settle.cpp
  word settle(word result);
  void refresh_handles();
  void bring_back(const lent_memory& lent, std::size_t size);
  void settle_bytes(lent_memory& lent, const siblings& around);
  void settle_record(lent_memory& lent);
  word settle_field(const lent_memory& lent, const field& item, std::byte* after);
  word settle_changed_field(const lent_memory& lent, const field& item, std::byte* after);
  word settle_cursor(const lent_memory& lent, const field& item, std::byte* after);
  void settle_slot(const lent_memory& slot, const siblings& around);
  void refresh_visible_fields(remote_handle& handle);

  // accept.cpp
  word accept(const field& what, word pointer, const siblings& around, bool is_for_callback = false);
  word accept_handle(const field& what, word pointer);
  word accept_user_data(const field& what, word pointer);
  word accept_function(const field& what, word pointer);
  word accept_memory(const field& what, word pointer, const siblings& around, bool is_for_callback);
  word within_loan(const field& what, word pointer, std::size_t size, bool publish);
  template <class Match>
  const grant* find_grant(Match match) const;

  // callbacks.cpp
  void on_callback(wire::message& message) override;
  const callback_registry::entry& granted_callback(word stub);
  void accept_arguments(const signature& type, const word* given, word* values, word* yielded);
  word lend_results(const signature& type, const word* given, word* values, word result);
  word run_callback(const callback_registry::entry& entry, const word* values);
  template <class Lend>
  void answering(const field& what, Lend lend);
  word lend_answer(const field& what, word pointer, const siblings& around);
  hooked_block take_hooked_block(word stand_in, word user_data);
  word serve_allocator_hook(const callback_registry::entry& hook, const word* given);
  void publish_partial_outputs();

  // files.cpp
  void on_system_call(wire::message& message) override;
  word lend_descriptor(const field& what, int descriptor);
  int hand_over(int descriptor);
  word lend_file(const field& what, word file);
  bool serve_path(wire::message& message);
  bool serve_descriptor_flags(wire::message& message);
  [[nodiscard]] int own_descriptor_for(word number) const;
  bool serve_stream(wire::message& message);
  word serve_transfer(const grant& given, const wire::message& message);
  word relay_descriptor(const field& what, int descriptor, owned_descriptor opened = owned_descriptor{});
  void close_stream(const grant& given);

  program& program_;
  const continuation& call_;
  const signature& type_;
  word values_[most_parameters] = {};  // as the caller passed them
  word scratch_length_ = 0;
  std::size_t hook_allocations_ = 0;
  const field* argument_ = nullptr;  // the one that is being lent
  call_vector<used_handle> handles_;
  used_handle created_{};
  loan_list loans_;
  call_vector<grant> grants_;
  call_vector<lent_descriptor> lent_descriptors_;
  call_vector<word> freed_;  // blocks and mirrors that the call gives up
  mirror_group for_callback_;
  std::unique_ptr<holdings> loose_holdings_;  // of a call with no handle
  route* early_route_ = nullptr;
  bool is_sent_ = false, is_unanswered_ = false, has_called_back_ = false;
  static inline thread_local remote_call* innermost = nullptr;
  remote_call* outer_ = std::exchange(innermost, this);
};

// Among what this call and its handles have been given.
template <class Match>
const grant* remote_call::find_grant(Match match) const {
  const auto find_in = [&](const call_vector<grant>& grants) {
    const auto found = std::find_if(grants.begin(), grants.end(), match);
    return found != grants.end() ? &*found : nullptr;
  };
  const grant* found = find_in(grants_);
  for (const used_handle& each : handles_) found = found != nullptr ? found : find_in(each.state->grants);
  return found;
}

}  // namespace remote
}  // namespace compart::detail
#pragma GCC visibility pop
