#pragma once

#include <compart/arch/x86_64/signal_context.hpp>
#include <csetjmp>

#include "library_side.hpp"
#include "wire/spinner.hpp"

// compart-host: runs one library for the application that started it.

#pragma GCC visibility push(hidden)
namespace compart::detail::host {

inline wire::header* shared = nullptr;
inline wire::profile* profile = nullptr;

inline std::size_t stack_size_of_channel[wire::most_channels];

// One channel, as the helper sees it. A call that comes while another waits in a callback gets a stack of its
// own, since the application's fibers may answer in any order.
class worker {
 public:
  explicit worker(wire::channel& link);

  // Until the application asks for a new thread, which it starts.
  void serve();
  // From inside a call or a service, also on a thread that it started. The application's answer replaces the
  // question, and its first value is returned.
  word ask(wire::message& question);
  [[nodiscard]] bool is_in_call() const { return innermost_ != nullptr; }
  [[nodiscard]] bool has_overflowed_stack(word address) const;
  // False if the application has to be asked now.
  bool save_callback(std::size_t stub, const arch::incoming_arguments& incoming);
  // Has the application give this thread all of its cores back, for the new one to inherit.
  void prepare_for_own_thread();
  void announce_death();
  // From a signal handler. The application hears of it with the next message.
  void note_signal(int signal) { raised_ |= word{1} << (signal - 1); }

  static inline thread_local worker* current = nullptr;

 private:
  struct open_call;
  struct stack {
    word top = 0;
    std::size_t size = 0;
    void* stopped_at = nullptr;
    open_call* waiting = nullptr;
    stack* next = nullptr;
  };

  void receive(wire::message& into);
  void post(wire::message& said);
  void carry_out(wire::message& request);
  // Serves from this message on, until it is the answer to `own`, or for good if that is null.
  void serve_until_answered(wire::message& message, const open_call* own);
  stack& stack_waiting_for(word number);
  stack& idle_stack();
  void hand_to(stack& next, wire::message& message);

  wire::channel& link_;
  std::uint32_t seen_ = 0;
  wire::spinner spinner_;
  // Held by a thread while it speaks, since those that a call starts share its channel.
  pthread_mutex_t floor_ = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  std::atomic<open_call*> innermost_ = nullptr;
  std::atomic<word> raised_ = 0;
  pthread_t thread_{};
  stack own_stack_, *running_ = &own_stack_;
  wire::message handed_{};
  std::jmp_buf end_of_thread_{};
  bool is_renewed_ = false;
};

// Returns an error number.
int start_thread_for(worker& served, std::size_t stack_size);

// These put their results in the first values.
void make_call(wire::message& request);
void do_service(wire::message& request);

wire::edit_result edit_code(const wire::edit_order& order);

[[noreturn]] void end_with_finding();

// These do nothing more than their plain work unless the helper has a sanitizer's runtime.
void connect_sanitizer();
bool set_library_running(bool is_running);  // returns what it was
void copy_unchecked(void* to, const void* from, std::size_t size);
void inspect(const void* bytes, std::size_t size);

// These are for compart check. The first returns zero on success.
word set_page_rights(const wire::page_order* orders, std::size_t count);
// For outputs that someone other than the library is about to touch.
void stop_watching(word start, std::size_t size);
// Each of these two returns whether the signal has been dealt with.
bool admit_first_write(word address, const arch::signal_context& context);
bool make_call_with_copy(const siginfo_t& info, const arch::signal_context& context);
// Before the policy, whose traps then take precedence. False on failure.
bool trap_calls_with_copies();
// A library may start its threads with all signals blocked.
void unblock_faults();

void handle_signals();
void prepare_thread_for_signals();
void release_signal_stack();

}  // namespace compart::detail::host
#pragma GCC visibility pop
