// The library has been taken over, and the application goes on.

#include <sys/prctl.h>

#include <compart/zlib.hpp>
#include <thread>

#include "support/helpers.hpp"
#include "support/hostile.hpp"

namespace {

void check_confined(void (*attack)(int), int argument, const std::string& report,
                    const environment& variables = in_helper) {
  const ending control = in_child(attack, argument, unprotected);
  check_passed(control);
  CHECK(control.output == "1\n");
  const ending end = in_child(attack, argument, variables);
  check_passed(end);
  INFO(end.output);
  CHECK(end.output.starts_with("compart: violation in hostile:"));
  CHECK(end.says(report));
  CHECK(end.output.ends_with("\n-1\n"));
}

void print_and_go_on(int result) {
  EXPECT(hostile_spin(0) == 1);
  fmt::print("{}\n", result);
}

}  // namespace

TEST_CASE("a helper cannot reach files, sockets, programs or its parent", "[helper]") {
  const auto [act, call] = GENERATE(table<int, std::string>({{hostile_open_file, "openat of \"/etc/passwd\""},
                                                             {hostile_make_socket, "socket"},
                                                             {hostile_run_program, "execve"},
                                                             {hostile_signal_parent, "kill"},
                                                             {hostile_interrupt_parent, "tgkill"},
                                                             {hostile_trace_parent, "ptrace"},
                                                             {hostile_read_parent, "process_vm_readv"},
                                                             {hostile_drop_lifeline, "close"},
                                                             {hostile_unmap_arena, "munmap"}}));
  const auto attack = [](int how) {
    // So that only the policy stands in its way.
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    print_and_go_on(hostile_try(how, getpid(), number_of(secret_in_safe())));
  };
  check_confined(attack, act, "forbidden system call " + call);
}

TEST_CASE("a helper gets a file only as the wrapper allows", "[helper][also_sealed]") {
  check_confined(
      [](int flags) {
        EXPECT(hostile_open("/dev/null", O_RDONLY) == 1 && hostile_open("/absent", O_RDONLY) == 0 &&
               errno == ENOENT);
        print_and_go_on(hostile_open("/dev/null", flags));
      },
      GENERATE(O_WRONLY, O_RDONLY | O_TRUNC), "forbidden system call openat of \"/dev/null\"");
}

TEST_CASE("the policy is in force for a library's constructors, and its wrapper can widen it",
          "[helper][also_sealed]") {
  check_passed(in_child([] { EXPECT(hostile_constructor_opened_file() == 1); }, unprotected));
  CHECK(hostile_constructor_opened_file() == 0);
  CHECK(hostile_name_host() == 1);
}

TEST_CASE("a call that spins is stopped at the time limit", "[helper]") {
  check_confined([](int) { print_and_go_on(hostile_spin(compart::backend_name() == "none" ? 600 : -1)); }, 0,
                 "it passed the time limit of 300 ms", with(in_helper, "COMPART_TIME_LIMIT=300"));
}

TEST_CASE("a helper gets no more memory than its limit", "[helper][also_sealed]") {
  const auto hoard = [](int expected) {
    EXPECT(hostile_hoard(50) == 1 && hostile_hoard(1'000) == expected && hostile_spin(0) == 1);
  };
  check_passed(in_child(hoard, 1, with(unprotected, "COMPART_MEMORY_LIMIT=200")));
  check_passed(in_child(hoard, 0, with(in_helper, "COMPART_MEMORY_LIMIT=200")));
}

TEST_CASE("a reply that is rewritten while it is read is taken whole or refused", "[helper]") {
  const auto race = [](int lie_is_expected) {
    static hostile_stream stream;
    static char room[8];
    // In the same process the lie can come at any time, so the control looks until it does.
    for (int round = 0; lie_is_expected != 0 || round < 2'000 || compart::stats().violations < 20; ++round) {
      stream = {room, sizeof room};
      if (lie_is_expected == 0 || round == 0) hostile_flicker(&stream, number_of(secret_in_safe()));
      std::this_thread::yield();
      const volatile hostile_stream& seen = stream;
      const bool is_true = seen.next_out == room && seen.room == sizeof room;
      if (!is_true) _exit(lie_is_expected != 0 ? 0 : 1);
    }
  };
  check_passed(in_child(race, 1, unprotected));
  check_passed(in_child(race, 0, in_helper));
}

TEST_CASE("random bytes in the channels end only the helper", "[helper]") {
  check_passed(in_child(
      [] {
        for (unsigned seed = 0; seed < 200; ++seed) hostile_scribble(seed);
        EXPECT(compart::stats().violations > 20 && secret_in_safe() == secret &&
               crc32(0, reinterpret_cast<const Bytef*>("a"), 1) == 0xE8B7BE43);
      },
      with(in_helper, "COMPART_TIME_LIMIT=20")));
}

TEST_CASE("a helper cannot call another handle's callback, or make up user data", "[helper][also_sealed]") {
  const auto [misuse, report] = GENERATE(table<int, std::string>(
      {{0, "a callback that this call was not given"}, {1, "user data that the application did not pass"}}));
  const auto attack = [](int forges) {
    static char user[2];
    hostile_handle* first = hostile_make([](void*) { return 1; }, user);
    hostile_handle* second = hostile_make(nullptr, nullptr);
    EXPECT(hostile_visit_first(first, 0) == 1);
    print_and_go_on(forges != 0 ? hostile_visit_first(first, 1) : hostile_visit_first(second, 0));
    for (hostile_handle* each : {first, second}) hostile_free(each);
  };
  check_confined(attack, misuse, report);
}

TEST_CASE("a helper holds none of the application's memory, environment or descriptors", "[helper]") {
  check_passed(in_child(
      [] {
        const int inherited = open("/etc/passwd", O_RDONLY);
        EXPECT(inherited >= 0 && hostile_spin(0) == 1);
        const pid_t helper = helpers_of("hostile").at(0);
        EXPECT(file_of_process(helper, "environ").empty() &&
               file_of_process(helper, "maps").find("compart_tests") == std::string::npos);
        std::string kinds;
        for (const auto& each : std::filesystem::directory_iterator{fmt::format("/proc/{}/fd", helper)})
          kinds += std::filesystem::read_symlink(each).string().substr(0, 4);
        EXPECT(kinds == "socksocksockpipe");
        const std::string status = file_of_process(helper, "status");
        for (const char* line : {"NoNewPrivs:\t1", "Seccomp:\t2", "CapEff:\t0000000000000000"})
          EXPECT(status.find(line) != std::string::npos);
      },
      in_helper));
}
