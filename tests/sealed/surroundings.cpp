// A sealed library finds what it expects of a process, and the application's signals and forks go on as they
// would.

#include <execinfo.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <compart/switch_backend.hpp>
#include <compart/zlib.hpp>
#include <csetjmp>
#include <thread>

#include "roaming.hpp"

namespace surroundings {

thread_local int own_mark = 0;
std::atomic<int> ticks, wrong_ticks;

void tick_each_millisecond(void (*handler)(int), int flags) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = flags;
  sigfillset(&action.sa_mask);
  const itimerval often{{0, 1'000}, {0, 1'000}};
  EXPECT(sigaction(SIGALRM, &action, nullptr) == 0 && setitimer(ITIMER_REAL, &often, nullptr) == 0);
}

bool has_child_passed(pid_t child) {
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST_CASE("a library has the time, and each thread its own data", "[any]") {
  const long before = time(nullptr);
  const long told = roaming_seconds();
  CHECK((before <= told && told <= time(nullptr) + 1));
  CHECK(roaming_keeps_registers_over_system_call() == 1);
  std::atomic<int> right = 0;
  // In waves, so that later threads take the places of ended ones.
  for (int wave = 0; wave < 5; ++wave) {
    std::vector<std::jthread> threads(20);
    for (std::jthread& each : threads)
      each = std::jthread{
          [&] { right += roaming_count() == 1 && roaming_work(0) == 1 && roaming_count() == 2 ? 1 : 0; }};
  }
  CHECK(right == 100);
}

TEST_CASE("a handler that interrupts a sealed call has the application's thread-local data, stack and rights",
          "[sealed][signals]") {
  check_passed(in_child(
      [](int flags) {
        void* frame = nullptr;
        backtrace(&frame, 1);
        own_mark = 42;
        tick_each_millisecond(
            [](int) {
              void* frames[64];
              const int kept = errno;
              const bool is_right =
                  own_mark == 42 && getppid() > 0 && backtrace(frames, 64) > 2 && roaming_count() > 0;
              ++(is_right ? ticks : wrong_ticks);
              errno = kept;
            },
            flags);
        while (ticks + wrong_ticks < 100) EXPECT(roaming_work(20) == 1);
        EXPECT(wrong_ticks == 0);
        // And the library is as sealed as before.
        EXPECT(roaming_try(roaming_open_file, 0) == -1 &&
               roaming_try(roaming_read, number_of(&own_mark)) == -1);
      },
      GENERATE(0, SA_ONSTACK), failing));
}

TEST_CASE("a handler may jump out of a sealed call, again and again", "[sealed][signals]") {
  check_passed(in_child([] {
    static sigjmp_buf back;
    static long mappings = 0;
    EXPECT(roaming_count() == 1);
    if (sigsetjmp(back, 1) == 0) tick_each_millisecond([](int) { siglongjmp(back, 1); }, 0);
    if (++ticks < 300) {
      for (;;) roaming_seconds();
    }
    const itimerval never{};
    (void)std::signal(SIGALRM, SIG_IGN);
    setitimer(ITIMER_REAL, &never, nullptr);
    mappings = mapping_count();
    EXPECT(roaming_count() == 2 && roaming_work(0) == 1 && mappings < 600);
  }));
}

TEST_CASE("a handler that compart does not know of may interrupt a sealed call, as glibc's for setuid does",
          "[sealed][signals]") {
  check_passed(in_child(
      [] {
        std::atomic<int> calls = 0;
        std::jthread worker{[&](const std::stop_token& stop) {
          for (; !stop.stop_requested(); ++calls) EXPECT(roaming_work(5) == 1);
          EXPECT(roaming_try(roaming_open_file, 0) == -1);
        }};
        for (int round = 0; round < 200 || calls < 10; ++round) EXPECT(setuid(getuid()) == 0);
      },
      failing));
}

TEST_CASE("the application's SIGSYS stays its own, and blocking it stops no call", "[sealed][signals]") {
  check_passed(in_child([] {
    sigset_t all;
    sigfillset(&all);
    EXPECT(std::signal(SIGSYS, [](int) { ++ticks; }) == SIG_DFL && roaming_seconds() > 0 && ticks == 0);
    EXPECT(raise(SIGSYS) == 0 && ticks == 1);
    EXPECT(sigprocmask(SIG_BLOCK, &all, nullptr) == 0 && roaming_seconds() > 0);
    std::jthread{[] { EXPECT(roaming_seconds() > 0); }}.join();
  }));
  CHECK(in_child([] { EXPECT(roaming_seconds() > 0 && raise(SIGSYS) == 0); }).signal == SIGSYS);
}

// ASan's malloc does not hold its own locks across a fork.
TEST_CASE("a forked child keeps its handles, while other threads are in the library's malloc",
          "[sealed][fork][plain_libc]") {
  check_passed(in_child(
      [] {
        roaming_box* box = roaming_open();
        EXPECT(roaming_use(box, 0) == 1 && roaming_count() == 1);
        const auto work = [](const std::stop_token& stop) {
          while (!stop.stop_requested()) EXPECT(roaming_work(1) == 1);
        };
        const std::jthread first{work}, second{work};
        const auto check_child = [&](int count) {
          const pid_t child = fork();
          if (child != 0) return has_child_passed(child);
          EXPECT(roaming_use(box, 0) == 2 && roaming_forks_seen() == 1 && roaming_count() == count &&
                 roaming_work(0) == 1);
          std::jthread{[] { EXPECT(roaming_count() == 1 && roaming_work(0) == 1); }}.join();
          _exit(compart::stats().violations == 0 ? 0 : 1);
        };
        for (int round = 0; round < 30; ++round) EXPECT(check_child(2));
        // A thread that has made no call.
        std::jthread{[&] { EXPECT(check_child(1)); }}.join();
        EXPECT(roaming_use(box, 0) == 2 && roaming_close(box) == 0 && roaming_forks_seen() == 0);
      },
      // All its threads then share one of malloc's arenas, and so one lock.
      {"COMPART_MEMORY_LIMIT=200"}));
}

TEST_CASE("a sealed library's exit handlers run, and its streams are flushed", "[sealed]") {
  const temporary_folder folder;
  check_passed(
      in_child([] { EXPECT(roaming_start_log(std::getenv("LOG")) == 1); }, {"LOG=" + folder / "log"}));
  CHECK(file_content(folder / "log") == "first\nlast\n");
}

TEST_CASE("a violation in an exit handler is one like any other", "[sealed]") {
  const auto stray = [] { EXPECT(roaming_read_at_exit(number_of(&ticks)) == 1); };
  check_passed(in_child(stray, with_key));
  check_reported(in_child(stray), "roaming:its exit handlers", "read of memory that is not its own");
}

TEST_CASE("a sealed library can unwind its own stack to the top", "[sealed]") {
  // The second takes the short cut.
  for (int round = 0; round < 3; ++round) CHECK(roaming_count_frames() >= 2);
}

TEST_CASE("robust mutexes and those that inherit priority work in a compartment", "[sealed]") {
  check_passed(in_child(
      [](int inherits_priority) {
        // The first of them has the compartment's first thread.
        std::jthread{[=] { EXPECT(roaming_hold_mutex(inherits_priority) == 0); }}.join();
        std::jthread{[=] { EXPECT(roaming_hold_mutex(inherits_priority) == EOWNERDEAD); }}.join();
        EXPECT(roaming_hold_mutex(inherits_priority) == EOWNERDEAD);
      },
      GENERATE(0, 1)));
  check_passed(in_child([] { EXPECT(roaming_count_together(2'000) == 4'000); }));
}

TEST_CASE("a thread can be cancelled while a sealed library sleeps", "[sealed][signals]") {
  check_passed(in_child([] {
    pthread_t thread{};
    void* result = nullptr;
    const auto sleep = [](void*) -> void* { return roaming_count(), ++ticks, roaming_sleep(1'000), nullptr; };
    EXPECT(pthread_create(&thread, nullptr, sleep, nullptr) == 0);
    while (ticks == 0) std::this_thread::yield();
    EXPECT(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    EXPECT(roaming_count() == 1);
  }));
}

TEST_CASE("a running process seals a library's new handles, and takes that back", "[sealed]") {
  check_passed(in_child(
      [] {
        static char global = 0;
        (void)std::signal(SIGUSR1, [](int) { ++ticks; });
        roaming_box* before = roaming_open();
        compart::switch_backend("roaming", "sealed");
        roaming_box* after = roaming_open();
        EXPECT(roaming_use(before, number_of(&global)) == 1 && roaming_use(after, 0) == 1 &&
               roaming_seconds() > 0);
        EXPECT(roaming_use(after, number_of(&global)) == -1 && roaming_close(after) == -1);
        compart::switch_backend("roaming", compart::backend_name());
        EXPECT(roaming_try(roaming_read, number_of(&global)) == 1 && roaming_close(before) == 0);
        EXPECT(raise(SIGUSR1) == 0 && ticks == 1);
      },
      with(failing, GENERATE("COMPART_BACKEND=pkey", "COMPART_BACKEND=mprotect"))));
}

TEST_CASE("one library may be sealed beside others that are not", "[sealed]") {
  check_passed(in_child(
      [] {
        const compart::safe_string text{"a"};
        const auto* start = reinterpret_cast<const Bytef*>(text.data());
        EXPECT(crc32(0, start, 1) == 0xE8B7BE43 && roaming_try(roaming_read, number_of(&ticks)) == -1);
        EXPECT(crc32(0, start, 1) == 0xE8B7BE43 && roaming_work(0) == 1);
      },
      {"COMPART_ROAMING_BACKEND=sealed", "COMPART_ON_VIOLATION=fail",
       GENERATE("COMPART_BACKEND=pkey", "COMPART_BACKEND=mprotect", "COMPART_BACKEND=process",
                "COMPART_BACKEND=none")}));
}

TEST_CASE("a time limit that cannot be kept is not passed over in silence", "[sealed]") {
  const auto call = [] { roaming_count(); };
  CHECK(in_child(call, {"COMPART_TIME_LIMIT=100"})
            .says("COMPART_TIME_LIMIT does not apply to sealed libraries"));
  CHECK(in_child(call, {"COMPART_TIME_LIMIT=none"}).output.empty());
}

TEST_CASE("sealed works or says what is missing, so sealed,process works anywhere", "[once][choice]") {
  const auto name = [] { fmt::print("{} {}", compart::backend_name(), roaming_count()); };
  const ending alone = in_child(name, {"COMPART_BACKEND=sealed"});
  const bool works = alone.exit_code == 0;
  if (!works)
    check_refused(alone,
                  compart::detail::arch::has_protection_keys() ? "this kernel " : "no protection keys");
  CHECK(in_child(name, {"COMPART_BACKEND=sealed,process"}).output == (works ? "sealed 1" : "process 1"));
  CHECK_FALSE(in_child(name, {"COMPART_BACKEND=auto"}).says("sealed"));
  if (works) {
    check_refused(in_child(name, {"COMPART_BACKEND=sealed", "COMPART_HELPER_DIR=/absent"}),
                  "\"/absent/compart-sealed\" cannot be read");
  }
}

}  // namespace surroundings
