#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "support/test.hpp"

namespace {

void print_backend() { fmt::print("{}", compart::backend_name()); }

std::string backend_under(const std::string& value) {
  return in_child(print_backend, {"COMPART_BACKEND=" + value}).output;
}

void restart_and_print_backend() {
  const ending end = in_child(print_backend);
  fmt::print("{}", end.output);
  _exit(end.exit_code);
}

// As a container's profile does.
void deny_pkey_alloc_and_restart() {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pkey_alloc, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(rules), rules};
  EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
  restart_and_print_backend();
}

}  // namespace

TEST_CASE("auto takes pkey where there are keys, and mprotect elsewhere", "[once]") {
  const bool has_keys = file_content("/proc/cpuinfo").find(" ospke") != std::string::npos;
  CHECK(backend_under(GENERATE("", " ", "auto", "AUTO", "pkey,mprotect")) ==
        (has_keys ? "pkey" : "mprotect"));
  if (!has_keys)
    check_refused(in_child(print_backend, {"COMPART_BACKEND=pkey"}),
                  "this CPU or kernel has no protection keys");
}

TEST_CASE("names are accepted in any letter case, and empty means unset", "[once]") {
  CHECK(backend_under("MProtect") == "mprotect");
  CHECK(backend_under(" NONE , pkey\r") == "none");
  check_passed(in_child(print_backend, {"COMPART_ACCESS=Read", "COMPART_ON_VIOLATION=ABORT"}));
  check_passed(
      in_child(print_backend, {"COMPART_ACCESS=", "COMPART_ON_VIOLATION=", "COMPART_ALLOW_UNGATED="}));
}

TEST_CASE("an unknown value stops the program with one message", "[once]") {
  const auto [variable, message] = GENERATE(table<std::string, std::string>(
      {{"COMPART_BACKEND=pkeys", "COMPART_BACKEND has the unknown value \"pkeys\". Use auto, or a list of"},
       {"COMPART_BACKEND=mprotect,typo", "unknown value \"typo\""},
       {"COMPART_BACKEND=,", "unknown value \"\""},
       {"COMPART_BACKEND=a\nb{}%s\x1b", R"(unknown value "a\nb{}%s\x1b")"},
       {"COMPART_BACKEND=" + std::string(5'000, 'x'), "Use auto"},

       {"COMPART_ACCESS=write", "COMPART_ACCESS has the unknown value \"write\". Use deny or read."},
       {"COMPART_ON_VIOLATION=ignore", "COMPART_ON_VIOLATION has the unknown value \"ignore\""}}));
  check_refused(in_child(print_backend, {variable}), message);
}

TEST_CASE("where seccomp denies pkey_alloc, pkey is refused and auto moves on", "[pkey]") {
  check_refused(in_child(deny_pkey_alloc_and_restart, {"COMPART_BACKEND=pkey"}),
                "COMPART_BACKEND=pkey, but pkey_alloc failed (EPERM): a seccomp profile probably denies it");
  CHECK(in_child(deny_pkey_alloc_and_restart, {"COMPART_BACKEND=auto"}).output == "mprotect");
}

TEST_CASE("compart starts with no locked memory and little address space", "[memory]") {
  const ending end = in_child([] {
    const rlimit none{0, 0}, little{std::size_t{256} << 20, std::size_t{256} << 20};
    EXPECT(setrlimit(RLIMIT_MEMLOCK, &none) == 0 && setrlimit(RLIMIT_AS, &little) == 0);
    execl(built("examples/round_trip").c_str(), "round_trip", "/proc/self/exe", nullptr);
  });
  check_passed(end);
  CHECK(end.says("zstd: "));
}
