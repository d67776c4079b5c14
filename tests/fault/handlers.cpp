// The application's own signal handlers, timers and alternate stacks.

#include <cfenv>
#include <thread>

#include "support/faulty.hpp"
#include "support/pipe.hpp"
#include "support/test.hpp"
#include "support/waiting.hpp"

namespace {

std::atomic<int> times_handled;

void read_secret(int /*signal*/ = 0) {
  EXPECT(secret_in_safe() == secret);
  ++times_handled;
}

void set_handler(int signal, void (*handler)(int), int flags) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = flags;
  EXPECT(sigaction(signal, &action, nullptr) == 0);
}

// Under mprotect, a thread that touches SAFE meanwhile has to wait in a fault.
void touch_safe_during_a_call(void (*start_thread)()) {
  secret_in_safe();
  {
    const blocked_call other;
    start_thread();
    // It may or may not have to wait, and the test holds either way.
    EXPECT(comes_true([] { return times_handled != 0 || other_threads_are_blocked(); }));
  }
  while (times_handled == 0) std::this_thread::yield();
}

}  // namespace

TEST_CASE(
    "a handler that interrupts a library can use SAFE and make calls, and the library is locked afterwards",
    "[signals]") {
  check_stopped(
      [] {
        static const pipe_ends wake;
        const pipe_ends ready;
        secret_in_safe();
        set_handler(
            SIGUSR1,
            [](int) {
              read_secret();
              EXPECT(faulty_over_read(secret_in_safe(), 2, 1) == secret[1]);
              wake.put();
            },
            SA_RESTART);
        const std::jthread sender{[&, caller = pthread_self()] {
          ready.take();
          pthread_kill(caller, SIGUSR1);
        }};
        faulty_wait_then_peek(ready.writing(), wake.reading(), number_of(secret_in_safe()));
      },
      "faulty:faulty_wait_then_peek", "read of SAFE");
}

TEST_CASE("a handler can use SAFE although sigsuspend blocks every other signal", "[any][signals]") {
  check_passed(in_child([] {
    touch_safe_during_a_call([] {
      std::thread{[] {
        sigset_t mask;
        sigfillset(&mask);
        set_handler(SIGUSR1, read_secret, 0);
        EXPECT(pthread_sigmask(SIG_SETMASK, &mask, nullptr) == 0 && raise(SIGUSR1) == 0);
        sigdelset(&mask, SIGUSR1);
        sigsuspend(&mask);
      }}.detach();
    });
    _exit(0);
  }));
}

TEST_CASE("threads that start with every signal blocked can use SAFE", "[any][signals]") {
  check_passed(in_child([] {
    touch_safe_during_a_call([] {
      sigevent event{};
      event.sigev_notify = SIGEV_THREAD;
      event.sigev_value.sival_int = 42;
      event.sigev_notify_function = [](sigval value) {
        value.sival_int == 42 ? read_secret() : std::abort();
      };
      timer_t timer{};
      const itimerspec soon{{}, {0, 1}};
      EXPECT(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
             timer_settime(timer, 0, &soon, nullptr) == 0);
    });
    times_handled = 0;
    touch_safe_during_a_call([] {
      sigset_t all;
      sigfillset(&all);
      pthread_attr_t attributes;
      pthread_attr_init(&attributes);
      pthread_attr_setsigmask_np(&attributes, &all);
      pthread_t thread{};
      EXPECT(pthread_create(
                 &thread, &attributes, [](void*) -> void* { return read_secret(), nullptr; }, nullptr) == 0);
    });
    _exit(0);
  }));
}

TEST_CASE("a handler that is set the ISO C way does not take a library's violation", "[signals]") {
  check_stopped(
      [] {
        __sysv_signal(SIGSEGV, [](int) { _exit(7); });
        faulty_peek(number_of(secret_in_safe()));
      },
      "faulty:faulty_peek", "read of SAFE");
}

TEST_CASE("a violation is contained whatever alternate stack is installed late", "[signals]") {
  const ending end = in_child(
      [](int is_disabled) {
        static auto* const pages = static_cast<char*>(
            mmap(nullptr, 64 << 10, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        faulty_stack_address();
        const stack_t small{pages + (60 << 10), is_disabled != 0 ? SS_DISABLE : 0, 4 << 10};
        EXPECT(mprotect(pages, 60 << 10, PROT_NONE) == 0 && sigaltstack(&small, nullptr) == 0);
        EXPECT(faulty_crash(faulty_recurse) == -1);
      },
      GENERATE(0, 1), failing);
  check_passed(end);
  CHECK(end.says("stack overflow"));
}

TEST_CASE("a handler on the alternate stack outlasts a violation in a call that it makes", "[signals]") {
  check_passed(in_child(
      [] {
        static char own[256 << 10];
        const stack_t large{own, 0, sizeof own};
        EXPECT(sigaltstack(&large, nullptr) == 0);
        faulty_stack_address();
        set_handler(
            SIGUSR1,
            [](int) {
              volatile char locals[8 << 10];
              for (volatile char& each : locals) each = 'x';
              EXPECT(faulty_crash(faulty_null) == -1);
              for (volatile char& each : locals) EXPECT(each == 'x');
              ++times_handled;
            },
            SA_ONSTACK);
        EXPECT(raise(SIGUSR1) == 0 && raise(SIGUSR1) == 0 && times_handled == 2);
      },
      failing));
}

TEST_CASE("a failed call leaves the floating-point mode as the caller had it") {
  check_passed(in_child(
      [] {
        const auto third = [] {
          volatile double one = 1;
          volatile long double long_one = 1;
          const volatile double rounded = one / 3;
          const volatile long double long_rounded = long_one / 3;
          return std::pair<double, long double>{rounded, long_rounded};
        };
        EXPECT(std::fesetround(FE_UPWARD) == 0);
        const auto before = third();
        EXPECT(faulty_crash(faulty_rounding_down) == -1 && std::fegetround() == FE_UPWARD &&
               third() == before);
      },
      failing));
}
