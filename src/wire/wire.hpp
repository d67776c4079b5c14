#pragma once

// All that the application and a helper share. The helper knows no descriptions: it makes calls and small
// services as it is told, and passes on callbacks and the system calls that it may not make.

#include <linux/filter.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <compart/arch/x86_64/calling_convention.hpp>
#include <compart/os/sync.hpp>
#include <csignal>
#include <utility>

#include "code_edits.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace wire {

using arch::word;

// Changes with anything in this file.
inline constexpr word version = 7;

// A helper's descriptors. The policy lets it use only those from `first_given` up to `first_relayed`.
namespace descriptors {
inline constexpr int control = 0, lifeline = 3, arena = 4, zero_copy = 5;
// Only for a variant with a sanitizer.
inline constexpr int report = 6, runtime = 7, host_code = 8;
inline constexpr int first_given = 4, first_relayed = 1 << 16;
}  // namespace descriptors

// Far below all else in a helper, so that the policy can keep it from unmapping them to gain address space.
inline constexpr word arena_in_helper = 0x2000'0000'0000, zero_copy_in_helper = 0x3000'0000'0000,
                      first_own_address = 0x4000'0000'0000;
inline constexpr std::size_t largest_region = std::size_t{512} << 30;

// A variant's, in the one stretch that ASan and MSan both leave to the program, past the records that follow
// clang 17's heap. It has no zero-copy buffers, and while compart variants measures it, a profile takes their
// descriptor.
inline constexpr word arena_in_variant = 0x5410'0000'0000, profile_in_variant = 0x54F0'0000'0000;
inline constexpr std::size_t largest_variant_region = std::size_t{256} << 30;

inline constexpr char profile_variable[] = "COMPART_DETAIL_PROFILE";
struct profile {
  std::uint64_t calls, nanoseconds;
  std::uint64_t checks_passed[1 << 20];
};

inline constexpr std::size_t worker_stack_guard = std::size_t{256} << 10;

// Ends a worker's system call with EINTR.
inline constexpr int interrupt_signal = SIGURG;
// In a policy, which is made before the helper has a number.
inline constexpr std::uint32_t own_process_id = 0x7E57'0001;

// A stream in a helper has no buffer, so these calls on its number stand for fflush, ferror and ungetc of the
// FILE behind it.
inline constexpr word flush_stream = SYS_fsync, test_stream = SYS_fdatasync, unread_stream = SYS_readahead;

// It does nothing but give the application a turn.
inline constexpr word empty_call = SYS_sched_yield;

// What a wrapper has allowed by name. openat and unlink come to the application all the same, since it serves
// the loader and a call's paths.
struct file_rights {
  std::uint64_t landlock;
  bool opens, unlinks;

  [[nodiscard]] bool allow(word system_call) const {
    return (system_call == SYS_openat && opens) || (system_call == SYS_unlink && unlinks);
  }
};

// In the upper half of an answer, it has the helper make such a call itself, from the folder in the lower
// half. As the last argument, it lets that call through the policy.
inline constexpr word own_attempt = word{0x0A77'E397} << 32;

enum class verb : std::uint16_t {
  // To the helper.
  call,
  service,
  answer,  // to a callback or a system call
  unwind,  // the application has left the callback, and so the call
  // To the application.
  returned,
  callback,
  system_call,
  died,
};

enum class service : std::uint8_t {
  copy,
  inspect,
  reallocate,
  release,
  open_pages,
  receive_descriptor,
  close_descriptor,
  open_stream,
  close_stream,
  load,
  load_error,
  unload,
  find,
  base_of,
  connect_patch,
  store,
  find_room,
  map_code,
  edit_code,
  start_worker,
  renew_worker,
  interrupt,
  try_forbidden_call,
  set_page_rights,
  // Only for a sealed compartment.
  boot,
  backtrace,
  destroy_thread_data,
  begin_fork,
  run_exit_handlers,
};

// For compart check. With `write_first`, reading is a fault until something has been written.
enum class page_rights : word { closed, read, read_write, write_first };
struct page_order {
  word start, size;
  page_rights rights;
};

// How values are passed, in one word.
struct call_form {
  enum class passing : std::uint8_t { integer, single, twice };
  enum class tail : std::uint8_t { none, variable, list };

  word parameters : 48;  // a `passing` in each two bits
  passing first_result : 2, second_result : 2;
  bool has_second_result : 1;
  tail ends_in : 2;  // the last parameter is then one zero
  bool unused : 1;
  std::uint8_t rounding;  // the caller's, as arch::float_mode gives it

  [[nodiscard]] passing of(std::size_t index) const {
    return static_cast<passing>(parameters >> (2 * index) & 3);
  }
};

inline constexpr std::size_t callback_stack_words = 14;
inline constexpr std::size_t most_values =
    arch::integer_argument_registers + arch::floating_argument_registers + callback_stack_words;

struct message {
  verb says;
  std::uint16_t count;
  int error_number;
  word subject;  // a function, a service, a stub's number or a system call's
  // Of a call, its form. Of an answer, the number of the request that it is for. From a helper, a bit for
  // each signal that the library's writes have raised.
  word detail;
  word values[most_values];
};

// Never zero, which stands for the innermost.
inline word number_of_request(std::uint32_t sequence) { return word{1} << 32 | sequence; }

// Only the application knows the callback's type, so it gets all that might be an argument.
inline message question_for_callback(std::size_t stub, const arch::incoming_arguments& incoming) {
  message question{verb::callback, most_values, 0, stub, 0, {}};
  word* next = std::copy(std::begin(incoming.integers), std::end(incoming.integers), question.values);
  next = std::copy(std::begin(incoming.floats), std::end(incoming.floats), next);
  std::copy_n(incoming.on_stack, callback_stack_words, next);
  return question;
}

// A callback's answer. Most results are one value, which does for either kind of register. The way of
// rounding follows, since the callback may have changed it.
inline void put_result(message& answer, const arch::result_registers& result, std::uint8_t rounding) {
  const bool is_one = result.integers[0] == result.floats[0] && (result.integers[1] | result.floats[1]) == 0;
  std::memcpy(answer.values, &result, sizeof result);
  answer.count = is_one ? 1 : sizeof result / sizeof(word);
  answer.values[answer.count++] = rounding;
}

inline arch::result_registers result_in(const message& answer) {
  const word* values = answer.values;
  return answer.count <= 2 ? arch::result_registers{{values[0], 0}, {values[0], 0}}
                           : arch::result_registers{{values[0], values[1]}, {values[2], values[3]}};
}

// Holds one message. The two sides take turns, so it is never written while it is being read, unless the
// helper is hostile; `take` copies each word once.
class alignas(2 * arch::cache_line_size) mailbox {
 public:
  void post(const message& sent) {
    copy(body_, sent, sent.count);
    sequence_.fetch_add(1);
    if (is_asleep_.load() != 0) wake();
  }

  void wake() { syscall(SYS_futex, &sequence_, FUTEX_WAKE, INT_MAX); }

  [[nodiscard]] bool has_news(std::uint32_t seen) const {
    return sequence_.load(std::memory_order_acquire) != seen;
  }

  void take(std::uint32_t& seen, message& into) const {
    ++seen;
    const auto count = std::min<std::uint16_t>(__atomic_load_n(&body_.count, __ATOMIC_RELAXED), most_values);
    copy(into, body_, count);
    into.count = count;
  }

  // It may end early. Zero is for no limit.
  void sleep(std::uint32_t seen, os::nanoseconds limit) {
    const timespec time = os::to_timespec(limit);
    is_asleep_.store(1);
    if (sequence_.load() == seen)
      syscall(SYS_futex, &sequence_, FUTEX_WAIT, seen, limit != 0 ? &time : nullptr);
    is_asleep_.store(0, std::memory_order_relaxed);
  }

 private:
  static void copy(message& to, const message& from, std::size_t count) {
    using any_word [[gnu::may_alias]] = word;
    for (std::size_t index = 0; index < offsetof(message, values) / sizeof(word) + count; ++index)
      reinterpret_cast<any_word*>(&to)[index] = reinterpret_cast<const volatile any_word*>(&from)[index];
  }

  std::atomic<std::uint32_t> sequence_;
  message body_;
  alignas(arch::cache_line_size) std::atomic<std::uint32_t> is_asleep_;
};

// A hook that only frees tells the library nothing. Once an answer has had this bit in its subject, the
// helper saves further calls of that hook for its next message.
inline constexpr word may_be_saved = word{1} << 63;

struct saved_callbacks {
  static constexpr std::size_t most = 8, most_arguments = 3;
  struct callback {
    word stub, values[most_arguments];
  };

  word count;
  callback all[most];
};

// What else runs on a core: threads that soon give it back, or that use whole time slices.
enum class crowd : std::uint8_t { none, passing, lasting };

// Joins one thread of the application with one of the helper.
struct channel {
  mailbox to_helper, to_application;
  alignas(arch::cache_line_size) std::atomic<std::uint32_t> calls_begun;
  // These seldom change. The application writes the first two.
  alignas(arch::cache_line_size) std::atomic<bool> may_spin;
  std::atomic<bool> is_on_one_core, has_own_threads;
  std::atomic<crowd> crowd_found;
  std::atomic<pid_t> thread;
  std::atomic<int> core;  // where that last ran
  alignas(arch::cache_line_size) saved_callbacks saved;
};

inline constexpr std::size_t most_channels = 1'024;

// Written once, by a helper that cannot go on.
struct last_words {
  std::atomic<std::uint32_t> is_claimed;
  int signal, code;
  std::uint8_t access;
  std::uint8_t is_stack_overflow;
  std::uint8_t is_finding;  // of a sanitizer, whose text is in the report file
  word address;
  char text[2'000];  // a backtrace, or without a signal the reason
};

// The start of the arena. Channel 0 is served by the helper's main thread, which only starts the others.
struct header {
  // Read by the helper before it is confined.
  word wire_version, arena_size, zero_copy_size, memory_limit;
  bool is_variant, is_checked;
  file_rights files;
  std::uint16_t policy_size;
  sock_filter policy[BPF_MAXINSNS];

  last_words ending;
  channel channels[most_channels];

  [[nodiscard]] word arena_address() const { return is_variant ? arena_in_variant : arena_in_helper; }
};

}  // namespace wire
}  // namespace compart::detail
#pragma GCC visibility pop
