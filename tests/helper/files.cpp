// What a wrapper may allow a helper to do with files, and what that does not let it do.

#include <linux/landlock.h>

#include <compart/wrap.hpp>

#include "support/filing.h"
#include "support/helpers.hpp"
#include "support/patches.hpp"
#include "support/pipe.hpp"

// clang-format off
COMPART_LIBRARY(filing, "libfiling.so", allows_system_calls("openat, unlink, read, write"));

COMPART_WRAP(filing, filing_first_byte, (c_string),                 fails_with(-1));
COMPART_WRAP(filing, filing_remove,     (c_string),                 fails_with(-1));
COMPART_WRAP(filing, filing_print,      (file),                     fails_with(-1));
COMPART_WRAP(filing, filing_scan,       (file)(value),              fails_with(-1));
COMPART_WRAP(filing, filing_add_flags,  (descriptor)(value)(value), fails_with(-1));
// clang-format on

TEST_CASE("a library whose wrapper allows openat and unlink finds files as the application would", "[any]") {
  check_passed(in_child([] {
    const temporary_folder folder;
    save(folder / "a file", "x");
    EXPECT(filing_first_byte((folder / "a file").c_str()) == 'x');
    std::filesystem::current_path(folder / "");
    EXPECT(filing_first_byte("a file") == 'x' && filing_remove("a file") == 1);
    EXPECT(filing_first_byte("a file") == 0 && errno == ENOENT);
    EXPECT(filing_print(stdout) == 1);
  }));
}

TEST_CASE("a helper that may open files still cannot open the application's memory",
          "[helper][also_sealed]") {
  if (!is_sealed() && syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION) < 1) {
    WARN("skipped: this needs Landlock");
    return;
  }
  const auto open_memory = [](int expected) {
    EXPECT(filing_first_byte(fmt::format("/proc/{}/mem", getpid()).c_str()) == expected);
  };
  check_passed(in_child(open_memory, 1, unprotected));
  check_passed(in_child(open_memory, 0));
}

TEST_CASE("what a library pushes back on a stream is there for the application", "[any]") {
  char text[] = "12 34 x";
  std::FILE* stream = fmemopen(text, sizeof text, "r");
  CHECK((filing_scan(stream, EOF) == 12 && std::ftell(stream) == 2));
  CHECK((filing_scan(stream, 'y') == 34 && std::fgetc(stream) == 'y' && std::fgetc(stream) == ' '));
  CHECK(std::fclose(stream) == 0);
}

TEST_CASE("a library can set close-on-exec and non-blocking mode on the application's descriptor", "[any]") {
  const pipe_ends pipe;
  CHECK(filing_add_flags(pipe.reading(), FD_CLOEXEC, O_NONBLOCK) == 1);
  CHECK(fcntl(pipe.reading(), F_GETFD) == FD_CLOEXEC);
  CHECK((fcntl(pipe.reading(), F_GETFL) & O_NONBLOCK) != 0);
}

TEST_CASE("a helper cannot have a descriptor send signals", "[helper][also_sealed]") {
  check_stopped(
      [] {
        const pipe_ends pipe;
        EXPECT(filing_add_flags(pipe.reading(), 0, O_ASYNC) == 1);
      },
      "filing:filing_add_flags", "forbidden system call fcntl");
}
