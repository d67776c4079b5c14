// Settings and statistics for each library.

#include <compart/zlib.hpp>
#include <thread>

#include "support/faulty.hpp"
#include "support/pipe.hpp"
#include "support/test.hpp"
#include "support/waiting.hpp"

namespace {
void peek_at_secret() { fmt::print("got {}.", faulty_peek(number_of(secret_in_safe()))); }
const std::string leaked = fmt::format("got {}.", static_cast<int>(secret[0]));
}  // namespace

TEST_CASE("a library can have a mode of its own") {
  CHECK(in_child(peek_at_secret, {"COMPART_FAULTY_ON_VIOLATION=Fail"}).says("got -1."));
  CHECK(in_child(peek_at_secret, {"COMPART_ZLIB_ON_VIOLATION=fail"}).signal == SIGABRT);
  CHECK(in_child(peek_at_secret, {"COMPART_ON_VIOLATION=fail", "COMPART_FAULTY_ON_VIOLATION=abort"}).signal ==
        SIGABRT);
  CHECK(in_child(peek_at_secret, {"COMPART_ON_VIOLATION=fail", "COMPART_FAULTY_ON_VIOLATION="})
            .says("got -1."));
}

TEST_CASE("a library can have a back end of its own") {
  const std::string locking{compart::backend_name()};
  CHECK(in_child(peek_at_secret, {"COMPART_FAULTY_BACKEND=none"}).says(leaked));
  CHECK(in_child(peek_at_secret, {"COMPART_ZLIB_BACKEND=none"}).signal == SIGABRT);
  check_reported(in_child(peek_at_secret, {"COMPART_BACKEND=none", "COMPART_FAULTY_BACKEND=" + locking}),
                 "faulty:faulty_peek", "read of SAFE");
}

TEST_CASE("a locked library cannot reach SAFE through one that is not locked") {
  const auto attack = [] { faulty_deflate_with_hooks(number_of(secret_in_safe())); };
  check_passed(in_child(attack, unprotected));
  check_aborted(in_child(attack, {"COMPART_ZLIB_BACKEND=none"}), "read of SAFE");
}

TEST_CASE("pkey and mprotect serve different libraries of one process", "[pkey]") {
  const std::string by_pages = GENERATE("FAULTY", "ZLIB");
  check_passed(in_child(
      [] {
        const auto* text = reinterpret_cast<const Bytef*>(secret.data());
        const uLong expected = crc32(0, text, 9);
        std::vector<std::jthread> threads(4);
        for (std::jthread& thread : threads) {
          thread = std::jthread{[&] {
            for (int round = 0; round < 200; ++round) {
              const compart::safe_vector<Bytef> copy{text, text + 9};
              EXPECT(crc32(0, copy.data(), 9) == expected && faulty_checksum(number_of(text), 9) == expected);
              EXPECT(faulty_peek(number_of(copy.data())) == -1 &&
                     faulty_deflate_with_hooks(number_of(copy.data())) != Z_OK);
            }
          }};
        }
      },
      {"COMPART_" + by_pages + "_BACKEND=mprotect", "COMPART_ON_VIOLATION=fail"}));
}

TEST_CASE("a library's setting is checked at start, and cannot weaken what the code forbids", "[once]") {
  check_refused(run({program("configured")}, {"COMPART_PNG_BACKEND=fast"}),
                "COMPART_PNG_BACKEND has the unknown value \"fast\"");
  check_refused(run({program("configured")}, {"COMPART_ZLIB_BACKEND=none"}),
                "COMPART_ZLIB_BACKEND=\"none\" is weaker than \"mprotect\"");
  check_refused(run({program("configured")}, {"COMPART_ZLIB_ON_VIOLATION=fail"}), "is weaker than \"abort\"");
  check_refused(run({program("configured")}, {"COMPART_ZSTD_ON_VIOLATION=log"}), "is weaker than \"fail\"");
  check_passed(run({program("configured")}, {"COMPART_ZSTD_ON_VIOLATION=fail"}));
}

TEST_CASE("the statistics count calls and copies, of threads that have ended too") {
  check_passed(in_child([] {
    const compart::safe_vector<Bytef> safe(1'000);
    const Bytef shared[1] = {};
    std::thread{[&] {
      for (int round = 0; round < 10; ++round) adler32(1, shared, 1);
    }}.join();
    adler32(1, safe.data(), 1'000);
    faulty_checksum(0, 0);
    // A helper gets a copy of every buffer, and its calls to other libraries pass no gate.
    const std::size_t nested = is_isolated() ? 0 : 1, copied = is_isolated() ? 1'010 : 1'000;
    compart::safe_vector<char> output(100);
    faulty_claim(output.data(), 100, 30);
    EXPECT(compart::stats("zlib").calls == 11 + nested && compart::stats("zlib").bytes_copied == copied);
    EXPECT(compart::stats("faulty").calls == 2 && compart::stats("faulty").bytes_copied == 30);
    const compart::statistics all = compart::stats();
    EXPECT(all.calls == 13 + nested && all.bytes_copied == copied + 30 && all.violations == 0 &&
           all.nanoseconds_waiting == 0);
    EXPECT(compart::stats("absent").calls == 0);
  }));
}

TEST_CASE("the statistics count the time spent waiting for SAFE", "[mprotect]") {
  check_passed(in_child([] {
    const volatile char* key = secret_in_safe();
    blocked_call call;
    const std::jthread ender{[&] {
      EXPECT(comes_true(other_threads_are_blocked));
      call.finish();
    }};
    EXPECT(*key == secret[0] && compart::stats().nanoseconds_waiting > 0);
  }));
}
