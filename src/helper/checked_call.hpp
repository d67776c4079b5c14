#pragma once

#include "call.hpp"
#include "checked_outputs.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// A call under compart check. The library can do only what its description says, and anything else ends the
// process with a finding.
class checked_call final : public helper_call {
 public:
  checked_call(ledger& records, const library_call& call, program& code, std::shared_ptr<helper> other);

  breach best_account(const breach& found) override;
  void note_refusal(const unsupported& error) override;

 private:
  // What a callback was given only to read.
  struct callback_input {
    described_place place;
    std::string_view bytes;
    std::size_t digest;
  };

  // One that the library has yet to get its rights to.
  struct new_copy : room {
    const field* argument;  // what was being lent when it was taken
    placement where;
  };

  room take_room(std::size_t size, placement where) override;
  library_address reallocate(library_address block, std::size_t old_size, std::size_t size) override;
  void release(library_address block, std::size_t size) override;
  void before_lending() override;
  void run(wire::message& request) override;
  void on_callback(wire::message& message) override;
  void before_commit() override;
  word import(const field& what, library_address source, const siblings& around,
              const signature* callback) override;
  void prepare_mirror(mirror& made, const signature& giver) override;
  library_address hand_back(const field& what, word pointer) override;
  void note_taken(const taken_data& data) override;

  // Each time before the library goes on.
  void set_rights();
  std::optional<checked_stand_ins::stand_in> remove_stand_in(library_address block);
  [[nodiscard]] bool is_filled_in(const mirror& made);
  void note_borrowed_input(const field& what, word copy);
  void check_borrowed_inputs();
  void move_row_tables(word* lent);
  void note_from_library(const field& what, word value, bool is_element = false);
  [[nodiscard]] std::optional<finding> explain(const breach& found);
  [[noreturn]] void stop(const finding& found, std::string_view backtrace = {}) const;

  checked_copies& copies_;
  call_vector<new_copy> new_copies_;
  call_vector<word> results_to_watch_;
  call_list<block> row_tables_;
  call_vector<wire::page_order> orders_;  // yet to be sent
  checked_outputs outputs_;
  word sent_[most_parameters] = {};
  word result_ = 0;
  const signature* open_callback_ = nullptr;
  call_vector<callback_input> callback_inputs_;
  call_vector<word> given_back_;  // as user data, in the library's last message
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
