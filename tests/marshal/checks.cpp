// A library must not get at SAFE by having the application touch it.

#include <cstring>

#include "support/faulty.hpp"
#include "support/test.hpp"

namespace {
int first_byte(void* /*user*/, const char* data, std::size_t /*size*/) { return *data; }
int first_byte_of_user(void* user, const char* /*data*/, std::size_t /*size*/) {
  return *static_cast<char*>(user);
}
}  // namespace

TEST_CASE("a result cannot point into SAFE") {
  check_stopped([] { EXPECT(faulty_text_at(number_of(secret_in_safe())) == secret); },
                "faulty:faulty_text_at", "the result points into SAFE");
}

TEST_CASE("a result cannot run into SAFE") {
  check_stopped([] { EXPECT(faulty_bytes_at(4096, number_of(secret_in_safe())) != nullptr); },
                "faulty:faulty_bytes_at",
                is_isolated() ? "larger than COMPART_MEMORY_LIMIT"
                              : "the result has a length that runs from 0x1000 into SAFE");
}

TEST_CASE("a library cannot claim more than the capacity") {
  const auto claim = [](int in_safe) {
    char shared[8];
    EXPECT(faulty_claim(in_safe != 0 ? secret_in_safe() : shared, 8, 9) == 9);
  };
  check_stopped(claim, GENERATE(0, 1), "faulty:faulty_claim",
                "it claims to have used 9 bytes of argument 0, which has 8");
}

TEST_CASE("a string that the library writes must end") {
  check_stopped([] { EXPECT(std::strlen(faulty_unterminated(secret_in_safe(), 4)) == secret.size()); },
                "faulty:faulty_unterminated", "argument 0 has no terminating zero");
}

TEST_CASE("a library cannot tamper with a struct") {
  const auto [tampering, message] = GENERATE(table<int, std::string>(
      {{faulty_move_output, "the field next_out points into SAFE"},
       {faulty_raise_room, "the field next_out and its length no longer describe the buffer"},
       {faulty_move_message, "the field message points into SAFE"},
       {faulty_replace_hook, "the field hook holds a callback, and was overwritten"}}));
  const auto tamper = [](int how) {
    char room[8];
    faulty_stream stream{room, sizeof room, nullptr, first_byte};
    const faulty_stream before = stream;
    faulty_tamper(&stream, how,
                  how == faulty_replace_hook ? reinterpret_cast<faulty_address>(&first_byte_of_user)
                                             : number_of(secret_in_safe()));
    EXPECT(std::memcmp(&stream, &before, sizeof stream) != 0);
  };
  check_stopped(tamper, tampering, "faulty:faulty_tamper", message);
}

TEST_CASE("nor with a struct that holds nothing to copy or redirect", "[in_process]") {
  const auto tamper = [](int how) {
    char room[8];
    faulty_stream stream{room, sizeof room, nullptr, nullptr};
    const faulty_stream before = stream;
    faulty_tamper(&stream, how, number_of(secret_in_safe()));
    EXPECT(std::memcmp(&stream, &before, sizeof stream) != 0);
  };
  check_stopped(tamper, GENERATE(range<int>(faulty_move_output, faulty_replace_hook + 1)),
                "faulty:faulty_tamper", "the field ");
}

TEST_CASE("a handle's visible field cannot point into SAFE") {
  check_stopped(
      [] {
        faulty_reader* reader = faulty_open_reader();
        faulty_aim_reader(reader, number_of(secret_in_safe()));
        EXPECT(reader->next == secret);
      },
      "faulty:faulty_aim_reader", "the field next points into SAFE");
}

TEST_CASE("a callback's argument cannot point into SAFE") {
  check_stopped(
      [] { EXPECT(faulty_visit_at(first_byte, nullptr, 0, number_of(secret_in_safe())) == secret[0]); },
      "faulty:faulty_visit_at", "argument 1 points into SAFE");
  check_stopped(
      [] {
        faulty_list([](const char** words) { EXPECT(words[1] == secret); }, number_of(secret_in_safe()));
      },
      "faulty:faulty_list", "argument 0 points into SAFE");
}

TEST_CASE("user data in SAFE comes back only as it was given") {
  CHECK(faulty_visit_at(first_byte_of_user, secret_in_safe(), 0, 0) == secret[0]);
  check_stopped(
      [] {
        EXPECT(faulty_visit_at(first_byte_of_user, secret_in_safe(), number_of(secret_in_safe() + 1), 0) ==
               secret[1]);
      },
      "faulty:faulty_visit_at", "argument 0 points into SAFE");
}

TEST_CASE("a copy ends at a guard page") {
  check_stopped([] { EXPECT(faulty_over_read(secret_in_safe(), 4, 4) == secret[4]); },
                "faulty:faulty_over_read", "read of a guard page");
  check_stopped(
      [] {
        faulty_overflow(secret_in_safe(), 4, 5);
        EXPECT(secret_in_safe()[4] == 'X');
      },
      "faulty:faulty_overflow", "write of a guard page");
}

TEST_CASE("a copy stops at the end of its block, whatever length the application gives") {
  check_stopped([] { faulty_over_read(secret_in_safe(), 1'000, secret.size() + 1); },
                "faulty:faulty_over_read", "read of a guard page");
  CHECK(faulty_over_read(secret_in_safe(), SIZE_MAX, 3) == secret[3]);
}

TEST_CASE("a copy is wiped after the call", "[in_process]") {
  const auto* copy = reinterpret_cast<const char*>(faulty_address_of(secret_in_safe(), secret.size()));
  CHECK(std::string(copy, secret.size()) == std::string(secret.size(), '\0'));
}

TEST_CASE("a library cannot have another wrapped library read SAFE") {
  check_stopped(
      [] {
        EXPECT(faulty_checksum(number_of(secret_in_safe()), 8) ==
               faulty_checksum(number_of(secret.data()), 8));
      },
      "faulty:faulty_checksum",
      is_isolated() ? "read of SAFE" : "argument 1 that it passed to crc32 points into SAFE");
}

TEST_CASE("but it may pass any address for no bytes") {
  check_passed(in_child([] {
    EXPECT(faulty_checksum(number_of(secret_in_safe()), 0) == 0 && compart::stats().violations == 0);
  }));
}

TEST_CASE("a hook that one library gives another runs with SAFE locked") {
  CHECK(faulty_deflate_with_hooks(0) == 0);
  check_stopped([] { EXPECT(faulty_deflate_with_hooks(number_of(secret_in_safe())) == 0); },
                is_isolated() ? "faulty:faulty_deflate_with_hooks" : "zlib:deflateInit_", "read of SAFE");
}

TEST_CASE("SAFE is locked again when a library's call to another returns") {
  check_stopped([] { EXPECT(faulty_peek_after_checksum(number_of(secret_in_safe())) == secret[0]); },
                "faulty:faulty_peek_after_checksum", "read of SAFE");
}
