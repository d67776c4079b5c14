// Allocator hooks take short cuts under mprotect and in a helper, which must not show.

#include "support/faulty.hpp"
#include "support/pipe.hpp"
#include "support/test.hpp"

namespace {

void* plain_allocation(void* /*user*/, std::size_t size) { return std::malloc(size); }
void plain_release(void* /*user*/, void* block) { std::free(block); }

void* allocation_that_reads_safe(void* /*user*/, std::size_t size) {
  return *secret_in_safe() == secret[0] ? std::malloc(size) : nullptr;
}

// Returns how many of six hooks could write a byte of SAFE to a pipe.
template <bool HasAccess>
int sends_from_hooks() {
  static const pipe_ends sink;
  static const char* const text = secret_in_safe();
  static int sent = 0;
  const auto send = [](void*, std::size_t size) {
    std::optional<compart::safe_access> access;
    if (HasAccess) access.emplace();
    sent += write(sink.writing(), text, 1) == 1 ? 1 : 0;
    return std::malloc(size);
  };
  faulty_use_hooks(send, plain_release, nullptr, 3, 0);
  return sent;
}

// Under mprotect, only such a program's hooks run with the pages locked.
void act_as_unmodified_program() {
  const compart::detail::key_opened open;
  compart::detail::process().callbacks->program_uses_safe = false;
}

}  // namespace

TEST_CASE("a library cannot read SAFE after an allocator hook, whether that has used it or not") {
  check_stopped(
      [](int way) {
        if (way >= 2) act_as_unmodified_program();
        EXPECT(faulty_use_hooks(way % 2 != 0 ? allocation_that_reads_safe : plain_allocation, plain_release,
                                nullptr, 2, number_of(secret_in_safe())) == secret[0]);
      },
      GENERATE(0, 1, 2, 3), "faulty:faulty_use_hooks", "read of SAFE");
}

TEST_CASE("a hook's system call reaches SAFE, or a message says why not", "[mprotect]") {
  const ending unprepared = in_child([] {
    act_as_unmodified_program();
    EXPECT(sends_from_hooks<false>() == 5);
  });
  check_passed(unprepared);
  CHECK(unprepared.says("an allocator hook of faulty failed with EFAULT"));
  for (void (*const body)() : {+[] { EXPECT(sends_from_hooks<false>() == 6); },
                               +[] {
                                 act_as_unmodified_program();
                                 EXPECT(sends_from_hooks<true>() == 6);
                               },
                               +[] {
                                 act_as_unmodified_program();
                                 const compart::safe_access round_the_call;
                                 EXPECT(sends_from_hooks<false>() == 6);
                               },
                               +[] {
                                 act_as_unmodified_program();
                                 std::thread{[] {}}.join();
                                 EXPECT(sends_from_hooks<false>() == 6);
                               }}) {
    const ending end = in_child(body);
    check_passed(end);
    CHECK(end.output.empty());
  }
}

TEST_CASE("hooks are called in the library's order, and all before the call returns", "[any]") {
  const auto allocate = [](void* log, std::size_t size) -> void* {
    *static_cast<std::string*>(log) += fmt::format("+{}", size);
    return new std::size_t[size]{size};
  };
  const auto release = [](void* log, void* block) {
    *static_cast<std::string*>(log) += fmt::format("-{}", *static_cast<std::size_t*>(block));
    delete[] static_cast<std::size_t*>(block);
  };
  // More than a helper saves up, and twice, since it saves none of a hook that it has not seen.
  for (const int count : {20, 20, 1}) {
    std::string log, expected;
    for (const char sign : {'+', '-', '+', '-'}) {
      for (int size = 1; size <= count; ++size) expected += fmt::format("{}{}", sign, size);
    }
    CHECK(faulty_use_hooks(allocate, release, &log, count, 0) == 0);
    CHECK(log == expected);
  }
}

TEST_CASE("an exception may leave a hook that frees", "[any]") {
  static char block[1];
  static int calls_left = 0;
  const auto allocate = [](void*, std::size_t) -> void* { return block; };
  const auto release = [](void*, void*) {
    if (--calls_left == 0) throw std::runtime_error{"from the hook"};
  };
  const auto violations = compart::stats().violations;
  // With the second, a helper's library has returned already.
  for (const int throwing : {1, 2}) {
    CHECK(faulty_use_hooks(allocate, release, nullptr, 1, 0) == 0);
    calls_left = throwing;
    CHECK_THROWS_WITH(faulty_use_hooks(allocate, release, nullptr, 1, 0), "from the hook");
  }
  CHECK(faulty_use_hooks(allocate, release, nullptr, 1, 0) == 0);
  CHECK(compart::stats().violations == violations);
}
