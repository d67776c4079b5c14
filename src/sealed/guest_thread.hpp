#pragma once

#include <optional>

#include "enclosure.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote::sealed {

inline void wake_all(const void* futex, bool is_private) {
  syscall(SYS_futex, futex, is_private ? FUTEX_WAKE_PRIVATE : FUTEX_WAKE, INT_MAX);
}

// What a thread of the library's own asks of the application.
struct relayed_question {
  enum class progress : std::uint32_t { posted, answered, dropped };

  void finish(progress outcome);

  wire::message& message;
  std::atomic<progress> state = progress::posted;
};

// A library's own threads speak through the line of the call that started them.
struct switchboard {
  std::atomic<int> open_calls = 0;
  std::atomic<relayed_question*> pending = nullptr;
};

// Work in a compartment that can be suspended: a call, a service, or a thread's own function.
struct task {
  enum class state : std::uint8_t { ready, asking, in_system_call, deferring, faulted };

  address_range stack;  // empty if the library made it
  word stack_pointer = 0;
  void (*code)() = nullptr;
  state is = state::ready;
  word question = 0;  // its message, or the frame of its system call
  bool allows_handlers = false;
  arch::float_mode callers_mode{};
  arch::result_registers result{};  // once it has returned

  task() = default;
  task(address_range own, word start, void (*entry)()) : stack{own}, stack_pointer{start}, code{entry} {}

  // For anything but a return.
  void note(const stop& stopped) {
    stack_pointer = stopped.stack();
    code = compart_sealed_resume;
    question = stopped.question();
    is = stopped.reason == stop_reason::asked         ? state::asking
         : stopped.reason == stop_reason::system_call ? state::deferring
                                                      : state::faulted;
  }
};

// Why a task has stopped.
enum class outcome : std::uint8_t {
  returned,
  asked,     // the message has a callback, a system call, or a thread's greeting
  deferred,  // one of the library's own threads has a question first
  forking,
  exited,  // the thread, or with its exit handlers the whole
};

struct system_call {
  word number;
  word arguments[6];
};

// A thread as the compartment's C library knows it: a thread pointer, on which any real thread may run tasks,
// one at a time. Any of these may throw a breach.
class guest_thread {
 public:
  guest_thread(std::shared_ptr<enclosure> place, std::shared_ptr<switchboard> board,
               bool is_librarys = false);
  guest_thread(const guest_thread&) = delete;
  guest_thread& operator=(const guest_thread&) = delete;
  ~guest_thread();

  // Each of these two starts its life, and the first needs a run until it greets.
  task boot(address_range stack);
  void start_from(guest_thread& maker, wire::worker_kind kind);
  void note_greeting(const task& life, const wire::message& greeting);
  // Runs the destructors of its thread-local data.
  void end_life();
  // The C library of a forked child has forgotten it.
  void vanish() { pointer_ = robust_list_ = 0, is_first_ = false; }
  // A jump out of a signal handler may have skipped the end of a crossing.
  void leave_crossing() const {
    if (own_crossing != nullptr && own_crossing->guest_pointer == pointer_) own_crossing->guest_pointer = 0;
  }
  [[nodiscard]] bool is_alive() const { return pointer_ != 0; }

  task begin_call(address_range stack, const wire::message& request);
  task begin_service(address_range stack, wire::service asked, word a = 0, word b = 0);
  // Once, on a thread that is armed.
  void cross(word stack_pointer, void (*code)(), stop& stopped) const {
    std::atomic<crossing_record*>& hint = compart_sealed_table.hint_for(pointer_);
    if (hint.load(std::memory_order_relaxed) != own_crossing)
      hint.store(own_crossing, std::memory_order_relaxed);
    compart_sealed_enter(own_crossing, stack_pointer, pointer_, rights_, code, &stopped);
  }
  outcome run(task& work, wire::message& message);
  void answer(task& work, const wire::message& message);
  // With no application to ask, so it finds no files.
  outcome run_alone(task& work, wire::message& message);
  [[nodiscard]] address_range spare_stack() const {
    return {scratch_.begin + kernel_room, scratch_.size - kernel_room};
  }
  int& error_number() const { return *reinterpret_cast<int*>(error_number_); }

  [[nodiscard]] bool serves(const switchboard& board) const {
    return !is_librarys_ && board_.get() == &board;
  }
  void wake() const;

  // While it is set, the library may make that system call.
  bool may_fork = false, may_exit = false;

 private:
  // An answer, or why there is none yet.
  struct verdict {
    verdict(long value) : result{value} {}      // NOLINT(google-explicit-constructor)
    verdict(outcome reason) : stops{reason} {}  // NOLINT(google-explicit-constructor)

    long result = 0;
    std::optional<outcome> stops;
  };

  // The start of the scratch stack is for system calls, and the signals that interrupt them.
  static constexpr std::size_t kernel_room = std::size_t{64} << 10, scratch_size = 4 * kernel_room;

  stop enter(word stack_pointer, void (*code)(), bool allows_handlers) const;
  // From a thread of the library's own.
  [[nodiscard]] bool has_question_to_pass_on(const task& work) const {
    return !is_librarys_ && work.allows_handlers && board_->pending != nullptr;
  }
  std::optional<outcome> serve_system_call(task& work, wire::message& message);
  [[noreturn]] void fail(const task& work);
  breach with_backtrace(breach found, const wire::stopped_registers& registers);

  // system_calls.cpp
  verdict judge(const task& work, system_call& call);
  std::optional<verdict> emulate(const task& work, const system_call& call);
  long perform(const task& work, const system_call& call);
  long ask_kernel(const task& work, const system_call& call);
  long open_file(const task& work, system_call call);
  long make_own_attempt(const task& work, word folder);

  // futexes.cpp
  verdict use_futex(const task& work, const system_call& call);
  verdict wait_for_futex(const task& work, const system_call& call);
  verdict take_owned_futex(const task& work, const system_call& call);
  void release_robust_mutexes();

  // library_threads.cpp
  verdict clone(const task& work, const system_call& call);
  outcome exit_thread();
  void live_as_librarys();
  void relay(wire::message& question);

  const std::shared_ptr<enclosure> place_;
  const std::shared_ptr<switchboard> board_;
  const arch::key_rights rights_ =
      ~(arch::access_disabled(place_->memory.key) | arch::write_disabled(place_->memory.key));
  const bool is_librarys_;
  const address_range scratch_;
  word pointer_ = 0, error_number_ = 0, id_to_clear_ = 0, robust_list_ = 0;
  pid_t id_ = 0;
  task life_;
  guest_thread* next_child_ = nullptr;  // what its next clone becomes, in place of a thread of the library's
  bool is_first_ = false, is_failing_ = false;
  std::atomic<word> waiting_on_ = 0;  // a futex, with a low bit if it is private
};

}  // namespace compart::detail::remote::sealed
#pragma GCC visibility pop
