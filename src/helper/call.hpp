#pragma once

#include <compart/table/routes.hpp>

#include "files.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// What the short cut leaves in the ledger, if the library turns out to need more than a return.
struct begun_call : call_state {
  std::shared_ptr<helper> in;
  line* on = nullptr;

 protected:
  ~begun_call() = default;
};

// One attempt at a call of a library's function in a helper. Its ledger owns it.
class helper_call : public helper_memory, public call_state {
 public:
  helper_call(ledger& records, const library_call& call, program& code, std::shared_ptr<helper> other);
  static void* operator new(std::size_t size) { return allocate_for_call(size); }
  static void operator delete(void* block) { free_for_call(block); }

  void go_on_along(line& used) { line_ = &used; }
  result_words make();
  // After a jump or an exception from a callback, the thread's cancellation, or a refusal.
  void abandon() noexcept override;
  void destroy() override;

  // After the helper has misbehaved or died.
  virtual breach best_account(const breach& found) { return found; }
  virtual void note_refusal(const unsupported& /*error*/) {}
  [[nodiscard]] bool can_be_repeated(bool even_if_begun);

 protected:
  // These put the helper's answer in the message.
  virtual void run(wire::message& request) { exchange(request); }
  void on_callback(wire::message& message) override;
  void on_system_call(wire::message& message) override;
  // The results have been checked, and the handles are about to change.
  virtual void before_commit() {}
  virtual void before_lending() {}
  void forget_handle(handle_record& ended) override;

  const callback_registry::entry& callback_in(const wire::message& message);

  const library_call call_;
  program& code_;

 private:
  library_address lend_file(const field& what, word file) final { return files_.lend_file(what, file); }
  word file_behind(library_address stream) final { return files_.file_behind(stream); }
  word lend_descriptor(const field& what, word descriptor) final;
  [[nodiscard]] bool separates_user_data() const final {
    return call_.path.function.declared_in->separates_user_data;
  }
  void show_handle_early(handle_record& made) final;

  void prepare_handles();
  void commit(word result);
  void remember_getters(handle_record& subject);
  void drop_early_route();

  file_service files_;
  route* early_route_ = nullptr;
  bool is_sent_ = false, is_unanswered_ = false;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
