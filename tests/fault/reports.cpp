#include <sys/mman.h>

#include <compart/zlib.hpp>

#include "support/faulty.hpp"
#include "support/test.hpp"

extern "C" [[gnu::noinline]] void function_named_in_the_backtrace() {
  const char* key = secret_in_safe();
  fmt::print("expect: read of SAFE at {}, offset 5 in the block of {} bytes at {}\n",
             static_cast<const void*>(key + 5), secret.size() + 1, static_cast<const void*>(key));
  fmt::print("leaked {}\n", faulty_peek(number_of(key + 5)));
}

TEST_CASE("a report names the call, the access, the block and both stacks") {
  const ending end = in_child(function_named_in_the_backtrace);
  const std::string expected = end.output.substr(8, end.output.find('\n') - 7);
  check_aborted(end, "\ncompart: violation in faulty:faulty_peek: " + expected);
  INFO(end.output);
  CHECK(end.says(is_sealed()     ? "sealed #0  faulty_peek ("
                 : is_isolated() ? "helper #0  faulty_peek ("
                                 : "#0  faulty_peek+0x"));
  CHECK(end.says("libfaulty.so+0x"));
  CHECK(end.says(" function_named_in_the_backtrace+0x"));
  CHECK_FALSE(end.says("dawn"));
}

TEST_CASE("a report says when the block has been freed") {
  check_reported(in_child([] {
                   void* block = compart::safe_alloc(32);
                   compart::safe_free(block);
                   faulty_peek(number_of(block));
                 }),
                 "faulty:faulty_peek", "outside any live block");
}

TEST_CASE("a crash in a library is reported") {
  const auto [how, message] =
      GENERATE(table<int, std::string>({{faulty_null, "crash on read of unmapped memory at 0x0\n"},
                                        {faulty_wild, "crash by SIGSEGV"},
                                        {faulty_trap, "crash by SIGILL"},
                                        {faulty_divide, "crash by SIGFPE"},
                                        {faulty_recurse, "stack overflow at 0x"}}));
  check_reported(in_child([](int kind) { faulty_crash(kind); }, how), "faulty:faulty_crash", message);
}

TEST_CASE("the system's zlib is stopped when a length leads it into SAFE") {
  // The buffer starts in SHARED, so it is not copied, or for a helper only up to SAFE.
  check_reported(in_child([] {
                   const std::byte* safe = compart::detail::process().safe.data();
                   void* before = mmap(const_cast<std::byte*>(safe) - 4096, 4096, PROT_READ,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
                   crc32(0, static_cast<Bytef*>(before), 8192);
                 }),
                 "zlib:crc32", is_isolated() ? "past the 4096 bytes" : "read of SAFE");
}

namespace {

void crash_in_application() {
  *static_cast<volatile int*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1;
}

void install_exiting_handler() {
  (void)std::signal(SIGSEGV, [](int) { _exit(42); });
}

}  // namespace

TEST_CASE("the application's own crash is not called a violation", "[signals]") {
  const auto crash = [](int in_callback) {
    if (in_callback == 0) crash_in_application();
    faulty_visit([](void*, const char*, std::size_t) { return crash_in_application(), 0; }, nullptr, "", 0);
  };
  const ending end = in_child(crash, GENERATE(0, 1));
  CHECK(end.signal == SIGSEGV);
  CHECK(end.output.empty());
}

TEST_CASE("a SIGSEGV handler installed after ours gets the application's faults, and not ours", "[signals]") {
  CHECK(in_child([] {
          install_exiting_handler();
          crash_in_application();
        }).exit_code == 42);
  CHECK(in_child([] {
          install_exiting_handler();
          (void)raise(SIGSEGV);
        }).exit_code == 42);
  check_stopped(
      [] {
        install_exiting_handler();
        faulty_peek(number_of(secret_in_safe()));
      },
      "faulty:faulty_peek", "read of SAFE");
}

TEST_CASE("a handler can mend a fault, and reads back as it was set", "[any][signals]") {
  check_passed(in_child([] {
    struct sigaction action {
    }, found{};
    action.sa_flags = static_cast<int>(SA_SIGINFO | SA_RESETHAND);
    action.sa_sigaction = [](int, siginfo_t* info, void*) { mprotect(info->si_addr, 1, PROT_WRITE); };
    sigaction(SIGSEGV, &action, nullptr);
    sigaction(SIGSEGV, nullptr, &found);
    EXPECT(found.sa_sigaction == action.sa_sigaction);
    crash_in_application();
    sigaction(SIGSEGV, nullptr, &found);
    EXPECT(found.sa_handler == SIG_DFL);
  }));
}
