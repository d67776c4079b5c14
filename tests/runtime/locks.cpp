#include <sys/wait.h>

#include <compart/switch_backend.hpp>
#include <compart/zlib.hpp>
#include <thread>

#include "support/patches.hpp"

namespace {

void fork_until(const std::stop_token& asked) {
  while (!asked.stop_requested()) {
    const pid_t child = fork();
    if (child == 0) _exit(0);
    EXPECT(waitpid(child, nullptr, 0) == child);
  }
}

}  // namespace

TEST_CASE("the tests notice a lock that is taken against the order", "[once]") {
  const auto take_two = [](int is_in_order) {
    namespace detail = compart::detail;
    detail::ordered_mutex outer{detail::lock_rank::repairs}, inner{detail::lock_rank::programs};
    const detail::os::locked first{is_in_order != 0 ? outer : inner},
        second{is_in_order != 0 ? inner : outer};
  };
  const environment checking{"COMPART_DETAIL_CHECK_LOCKS=1"};
  check_passed(in_child(take_two, 1, checking));
  check_aborted(in_child(take_two, 0, checking), "the lock repairs is taken while programs is held");
}

TEST_CASE("a library moves to a helper and back 1,000 times while another thread forks", "[once][fork]") {
  check_passed(in_child([] {
    const std::jthread forker{fork_until};
    for (int round = 0; round < 1'000; ++round) {
      for (const std::string_view backend : {std::string_view{"process"}, compart::backend_name()}) {
        compart::switch_backend("zlib", backend);
        EXPECT(compressBound(0) == 13);
      }
    }
  }));
}

TEST_CASE("a Python patch comes and goes while another thread forks", "[once][fork][python]") {
  check_passed(in_child([] {
    const auto apply = [] {
      repairs().apply({compart::detail::repair_order::file_type::python,
                       "five",
                       "import compart\n@compart.patch\ndef compressBound(*_): return 5\n",
                       "",
                       "",
                       {}});
    };
    apply();
    const std::jthread forker{fork_until};
    for (int round = 0; round < 200; ++round) {
      EXPECT(compressBound(0) == 5);
      repairs().revert("five");
      apply();
    }
  }));
}
