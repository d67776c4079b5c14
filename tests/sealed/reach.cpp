// What a sealed library can reach. Each control is under pkey, where the same bug succeeds.

#include <sys/prctl.h>
#include <sys/wait.h>

#include <thread>

#include "roaming.hpp"
#include "support/faulty.hpp"

namespace reach {

char global = 'g';
thread_local char per_thread = 't';

void check_sealed_off(void (*bug)(int), int argument, const std::string& what) {
  check_passed(in_child(bug, argument, with_key));
  check_reported(in_child(bug, argument), "roaming:roaming_try", what);
}

TEST_CASE(
    "a sealed library reads and writes none of the application's heap, stack, globals or thread-local data",
    "[sealed]") {
  const auto stray = [](int choice) {
    const auto on_heap = std::make_unique<char>('h');
    char on_stack = 's';
    char* const places[] = {on_heap.get(), &on_stack, &global, &per_thread};
    volatile char* place = places[choice / 2];
    EXPECT(roaming_try(choice % 2, number_of(places[choice / 2])) == 1);
    EXPECT((*place == 'X') == (choice % 2 == roaming_write));
  };
  const int choice = GENERATE(range(0, 8));
  check_sealed_off(stray, choice,
                   fmt::format("{} of memory that is not its own", choice % 2 != 0 ? "write" : "read"));
}

TEST_CASE("nor compart's records, nor another sealed library", "[sealed]") {
  const auto stray = [](int choice) {
    const unsigned long places[] = {number_of(&compart::detail::this_thread()),
                                    number_of(&compart::detail::process()), faulty_allocate(100),
                                    faulty_stack_address()};
    EXPECT(roaming_try(roaming_read, places[choice]) == 1);
  };
  check_sealed_off(stray, GENERATE(range(0, 4)), "read of memory that is not its own");
}

TEST_CASE("a function of the application's that a sealed library calls has the library's rights",
          "[sealed]") {
  const auto stray = [](int) {
    int (*touch)() = [] {
      *static_cast<volatile char*>(&global) = 1;
      return 1;
    };
    EXPECT(roaming_try(roaming_call, reinterpret_cast<roaming_address>(touch)) == 1 && global == 1);
  };
  check_sealed_off(stray, 0, "of memory that is not its own");
}

TEST_CASE("a sealed library opens no file, also not from its own thread, and cannot end the program",
          "[sealed]") {
  check_sealed_off([](int act) { EXPECT(roaming_try(act, 0) == 1); },
                   GENERATE(roaming_open_file, roaming_open_file_in_thread),
                   "forbidden system call openat of \"/etc/passwd\"");
  const auto leave = [] { fmt::print("{}.", roaming_try(roaming_exit, 0)); };
  CHECK(in_child(leave, with_key).exit_code == 7);
  const ending end = in_child(leave, failing);
  check_passed(end);
  CHECK((end.says("it exited with status 7") && end.says("-1.")));
}

TEST_CASE("its system calls are trapped in a forked child too, however that was made", "[sealed][fork]") {
  const auto open_in_child = [](int is_raw) {
    EXPECT(counts_from_one());
    const auto child = static_cast<pid_t>(is_raw != 0 ? syscall(SYS_fork) : fork());
    if (child == 0) _exit(roaming_try(roaming_open_file, 0) + 1);
    int status = 0;
    EXPECT(waitpid(child, &status, 0) == child);
    fmt::print("child {}.", WEXITSTATUS(status) - 1);
  };
  const int is_raw = GENERATE(0, 1);
  CHECK(in_child(open_in_child, is_raw, with_key).says("child 1."));
  const ending end = in_child(open_in_child, is_raw, failing);
  CHECK((end.says("forbidden system call openat") && end.says("child -1.")));
}

TEST_CASE("the system calls that are served reach nothing of the application's", "[sealed]") {
  const auto misuse = [](int act) {
    auto* page =
        static_cast<char*>(mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::memset(page, 'p', 16);
    const auto file = static_cast<roaming_address>(fcntl(open("/dev/null", O_WRONLY), F_DUPFD, 10));
    const int worked = roaming_try(act, act == roaming_use_descriptor ? file : number_of(page));
    EXPECT(worked == (is_sealed() ? 0 : 1));
    EXPECT(worked == 1 || std::string_view{page} == std::string(16, 'p'));
  };
  const int act = GENERATE(roaming_unmap, roaming_protect, roaming_map_over, roaming_discard,
                           roaming_ask_time_into, roaming_use_descriptor, roaming_find_variable);
  check_passed(in_child(misuse, act, with_key));
  check_passed(in_child(misuse, act));
}

TEST_CASE("a sealed library cannot have the kernel send the application's heap", "[sealed]") {
  const auto send = [] {
    const std::string on_heap(100, 'h');
    const long sent = faulty_send(STDOUT_FILENO, number_of(on_heap.data()), 4);
    EXPECT(is_sealed() ? sent == -EFAULT : sent == 4);
  };
  CHECK(in_child(send, with_key).output == "hhhh");
  const ending end = in_child(send);
  check_passed(end);
  CHECK(end.output.empty());
}

TEST_CASE("what the application left in its registers does not go in", "[sealed]") {
  const auto look = [] {
    constexpr unsigned long left = 0x5EC2E7;
    int found = 0;
    for (int round = 0; round < 3; ++round) {
      asm volatile("movq %0,%%xmm14" : : "r"(left) : "xmm14");
      found += roaming_finds_in_registers(left);
    }
    EXPECT((found == 0) == is_sealed());
  };
  check_passed(in_child(look, with_key));
  check_passed(in_child(look));
}

TEST_CASE("when the keys have run out, libraries share one and the user is told", "[sealed]") {
  const auto crowd = [] {
    while (pkey_alloc(0, 0) >= 0) {
    }
    EXPECT(roaming_try(roaming_read, faulty_allocate(100)) == 1);
  };
  const ending end = in_child(crowd);
  check_passed(end);
  CHECK(end.says("roaming shares its key with faulty, so each can reach the other's memory"));
}

TEST_CASE("a thread that traps system calls by itself is refused, until it has stopped", "[sealed]") {
  const auto dispatch = [](int stops) {
    EXPECT(counts_from_one());
    EXPECT(prctl(compart::detail::set_system_call_dispatch, 1L, 0L, LONG_MAX, 0L) == 0);
    EXPECT(stops == 0 || prctl(compart::detail::set_system_call_dispatch, 0L, 0L, 0L, 0L) == 0);
    roaming_try(roaming_open_file, 0);
  };
  check_aborted(in_child(dispatch, 0),
                "cannot be made in a sealed compartment: this thread uses Syscall User Dispatch itself");
  check_aborted(in_child(dispatch, 1), "forbidden system call openat");
}

}  // namespace reach
