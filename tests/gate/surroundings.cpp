// What the rest of a process, and the tools and containers around it, may do.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <ucontext.h>

#include <coroutine>
#include <csetjmp>
#include <thread>

#include "support/faulty.hpp"
#include "support/pipe.hpp"
#include "support/test.hpp"

namespace {

void peek_at_key() { faulty_peek(number_of(secret_in_safe())); }

struct fire_and_forget {
  struct promise_type {
    static fire_and_forget get_return_object() { return {}; }
    static std::suspend_never initial_suspend() { return {}; }
    static std::suspend_never final_suspend() noexcept { return {}; }
    static void return_void() {}
    static void unhandled_exception() { std::terminate(); }
  };
};

struct on_new_thread : std::suspend_always {
  // Not inlined, or the thread object may lie in the frame that the new thread is already using.
  [[gnu::noinline]] static void await_suspend(std::coroutine_handle<> rest) { std::thread{rest}.detach(); }
};

// NOLINTBEGIN(readability-static-accessed-through-instance): the compiler writes those calls
fire_and_forget call_on_many_threads(const pipe_ends* done) {
  for (int hop = 0; hop < 20; ++hop) {
    const compart::safe_string text{secret};
    EXPECT(faulty_over_read(text.data(), 2, 0) == secret[0]);
    co_await on_new_thread{};
    EXPECT(faulty_over_read(text.data(), 2, 1) == secret[1]);
  }
  done->put();
}
// NOLINTEND(readability-static-accessed-through-instance)

// False, with the reason printed, if this machine does not allow what a test needs.
bool can_run(const std::vector<std::string>& command, const char* need) {
  const bool works = run(command).exit_code == 0;
  if (!works) WARN("skipped: this needs " << need);
  return works;
}

long huge_kilobytes() {
  const std::string summary = file_content("/proc/self/smaps_rollup");
  return std::stol(summary.substr(summary.find("AnonHugePages:") + 14));
}

}  // namespace

TEST_CASE("a longjmp out of an ordinary callback leaves the gate") {
  check_stopped(
      [] {
        static std::jmp_buf back;
        static int jumps = 0;
        (void)setjmp(back);
        if (++jumps < 500)
          faulty_visit([](void*, const char*, std::size_t) -> int { std::longjmp(back, 1); }, nullptr,
                       secret_in_safe(), 4);
        EXPECT(secret_in_safe() == secret);
        peek_at_key();
      },
      "faulty:faulty_peek", "read of SAFE");
}

TEST_CASE("a signal handler can jump out of the short cut, more often than calls can nest", "[signals]") {
  check_passed(in_child([] {
    static sigjmp_buf back;
    static int jumps = 0;
    static const pipe_ends started, silent;
    (void)std::signal(SIGALRM, [](int) { siglongjmp(back, 1); });
    if (sigsetjmp(back, 1) != 0) ++jumps;
    if (jumps < 300) {
      const itimerval soon{{}, {0, 300}};
      setitimer(ITIMER_REAL, &soon, nullptr);
      faulty_wait(started.writing(), silent.reading());
    }
    EXPECT(jumps == 300 && compart::detail::this_thread().innermost->depth == 0);
  }));
}

TEST_CASE("a fortified jump out of a handler works where the thread's stack lies below the library's",
          "[signals]") {
  check_passed(in_child([] {
    alignas(4096) static char low_stack[512 << 10];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, low_stack, sizeof low_stack);
    const auto wait_and_jump = [](void*) -> void* {
      static sigjmp_buf back;
      static const pipe_ends silent;
      (void)std::signal(SIGPIPE, [](int) { siglongjmp(back, 1); });
      close(silent.reading());
      if (sigsetjmp(back, 1) == 0) faulty_wait(silent.writing(), silent.writing()), EXPECT(false);
      return nullptr;
    };
    pthread_t thread{};
    EXPECT(pthread_create(&thread, &attributes, wait_and_jump, nullptr) == 0 &&
           pthread_join(thread, nullptr) == 0);
  }));
}

TEST_CASE("a signal handler can jump out of a call", "[signals]") {
  check_stopped(
      [] {
        static sigjmp_buf back;
        static const pipe_ends silent;
        secret_in_safe();
        (void)std::signal(SIGPIPE, [](int) { siglongjmp(back, 1); });
        close(silent.reading());
        static int jumps = 0;
        (void)sigsetjmp(back, 1);
        if (std::FILE* file = fdopen(silent.writing(), "w"); ++jumps < 300) {
          EXPECT(setvbuf(file, nullptr, _IONBF, 0) == 0);
          faulty_print(file, secret_in_safe());
        }
        EXPECT(jumps == 300 && secret_in_safe() == secret);
        faulty_peek(number_of(secret_in_safe()));
        _exit(0);
      },
      "faulty:faulty_peek", "read of SAFE");
}

TEST_CASE("a coroutine may change threads between calls", "[any]") {
  check_passed(in_child([] {
    static const pipe_ends done;
    call_on_many_threads(&done);
    done.take();
    _exit(0);
  }));
}

TEST_CASE("a coroutine that changes threads inside a callback is refused", "[fibers]") {
  check_aborted(in_child([] {
                  static ucontext_t fiber, first, second;
                  static std::vector<char> stack(1 << 20);
                  getcontext(&fiber);
                  fiber.uc_stack = {stack.data(), 0, stack.size()};
                  makecontext(
                      &fiber,
                      [] {
                        faulty_visit(
                            [](void*, const char*, std::size_t) { return swapcontext(&fiber, &first); },
                            nullptr, "", 0);
                      },
                      0);
                  swapcontext(&first, &fiber);
                  std::thread{[] { swapcontext(&second, &fiber); }}.join();
                }),
                "returned on another thread");
}

TEST_CASE("a program can exec from inside a callback while another thread is in a call") {
  const ending end = in_child([] {
    const blocked_call other;
    faulty_visit([](void*, const char*,
                    std::size_t) { return execl(program("configured").c_str(), "configured", nullptr); },
                 nullptr, "", 0);
  });
  check_passed(end);
  CHECK(end.output == compart::backend_name());
}

TEST_CASE("SAFE that has gone back to the system is locked when it is used again") {
  check_stopped(
      [] {
        compart::safe_free(std::memset(compart::safe_alloc(32 << 20), 1, 32 << 20));
        faulty_peek(number_of(compart::safe_alloc(32 << 20)) + (16 << 20));
      },
      "faulty:faulty_peek", "read of SAFE");
}

TEST_CASE("a system call on SAFE works in a signal handler", "[pkey]") {
  check_passed(in_child([] {
    static const pipe_ends pipe;
    static const char* const key = secret_in_safe();
    (void)std::signal(SIGUSR1, [](int) { EXPECT(syscall(SYS_write, pipe.writing(), key, 1) == 1); });
    EXPECT(raise(SIGUSR1) == 0 && pipe.take() == secret[0]);
  }));
}

TEST_CASE("a system call on SAFE during another thread's call fails, unless safe_access is held",
          "[mprotect]") {
  check_passed(in_child([] {
    const pipe_ends pipe;
    const char* key = secret_in_safe();
    blocked_call call;
    EXPECT(syscall(SYS_write, pipe.writing(), key, 1) == -1 && errno == EFAULT);
    const std::jthread ender{[&] { call.finish(); }};
    const compart::safe_access open;
    EXPECT(write(pipe.writing(), key, 1) == 1);
  }));
}

TEST_CASE("code that opens /proc/self/mem is not stopped, as the threat model says", "[in_process]") {
  CHECK(faulty_read_through_proc(number_of(secret_in_safe())) == secret[0]);
}

TEST_CASE("SAFE is locked without huge pages too") {
  check_stopped(
      [] {
        EXPECT(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
        const compart::safe_vector<char> large(8 << 20, 1);
        EXPECT(faulty_over_read(&large.back(), 1, 0) == 1);
        faulty_peek(number_of(&large.back()));
      },
      "faulty:faulty_peek", "read of SAFE");
}

TEST_CASE("a forked child gets its huge pages back", "[mprotect][fork][memory]") {
  const ending end = in_child([] {
    constexpr long size = 16 << 20;
    compart::safe_vector<char> large(size, 1);
    const long whole = huge_kilobytes();
    if (whole < size / 1024) return fmt::print("no huge pages");
    if (int status = 0; fork() != 0) return EXPECT(wait(&status) > 0 && status == 0);
    for (long place = 0; place < size; place += 1 << 20) large[static_cast<std::size_t>(place)] = 2;
    const long split = huge_kilobytes();
    faulty_stack_address();
    EXPECT(huge_kilobytes() >= size / 1024 && large[1] == 1 && large[0] == 2);
    if (split >= whole) fmt::print("no split");
  });
  check_passed(end);
  if (!end.output.empty()) WARN("skipped: this kernel gave " << end.output);
}

TEST_CASE(
    "in a container with a read-only root, no passwd entry and PID 1, a violation is reported and ends it",
    "[tools]") {
  const char* script =
      "mount -o remount,bind,ro / && mount -t tmpfs -o noexec none /dev/shm && "
      "exec env -i COMPART_BACKEND=$COMPART_BACKEND \"$0\"";
  const auto contained = [&](const std::string& name) {
    return std::vector<std::string>{
        "unshare", "--user", "--map-user=54321", "--keep-caps", "--mount", "--pid", "--fork", "sh", "-c",
        script,    name};
  };
  if (!can_run(contained("true"), "user namespaces")) return;
  const ending end = run(contained(built("examples/stray_read")));
  INFO(end.output);
  CHECK(end.exit_code == 128 + SIGABRT);
  CHECK(end.says("compart: violation in greeter:greeter_reply: read of SAFE"));
}

TEST_CASE("a setgid program ignores the variables", "[once][tools]") {
  const temporary_folder folder;
  std::filesystem::copy_file(program("configured"), folder / "raised");
  std::filesystem::copy_file("/usr/bin/id", folder / "id");
  if (!can_run({"sh", "-c", R"(chgrp 54321 "$0" "$1" && chmod g+s "$0" "$1" && test $("$1" -g) = 54321)",
                folder / "raised", folder / "id"},
               "root, and setgid in TMPDIR"))
    return;
  const environment weaker{"COMPART_BACKEND=none", "COMPART_ZLIB_BACKEND=none"};
  CHECK(run({program("configured")}, weaker).exit_code == 1);
  CHECK(run({folder / "raised"}, weaker).output == "mprotect");
}

TEST_CASE("gdb stops at the access, and its backtrace crosses the stack switch", "[tools][in_process]") {
  if (!can_run({"gdb", "-batch", "-nx", "-ex", "run", "true"}, "gdb, and leave to trace")) return;
  const ending end =
      run({"gdb", "-batch", "-nx", "-ex", "run", "-ex", "backtrace", built("examples/stray_read")});
  INFO(end.output);
  CHECK(end.says("in greeter_reply ("));
  CHECK(end.says(" main ("));
}

TEST_CASE("valgrind finds no error in a round trip", "[once][tools]") {
  if (!can_run({"valgrind", "--quiet", "true"}, "valgrind")) return;
  const std::string file = SOURCE_DIR "/README.md";
  const ending end = run({"valgrind", "--quiet", "--error-exitcode=9", built("examples/round_trip"), file});
  check_passed(end);
  CHECK(end.says("zstd: "));
}
