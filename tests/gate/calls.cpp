#include <sys/wait.h>

#include <atomic>
#include <compart/zlib.hpp>

#include "support/faulty.hpp"
#include "support/pipe.hpp"
#include "support/plain.hpp"
#include "support/test.hpp"

namespace {

bool is_near(unsigned long a, const void* b) { return a - number_of(b) + (1U << 20) < (2U << 20); }

uLong checksum_of_secret() { return crc32(0, reinterpret_cast<Bytef*>(secret_in_safe()), 8); }
uLong expected_checksum() { return PLAIN_ZLIB(crc32)(0, reinterpret_cast<const Bytef*>(secret.data()), 8); }

}  // namespace

TEST_CASE("the library runs on its own stack, and a callback on the application's") {
  static const void* callback_frame = nullptr;
  faulty_visit([](void*, const char*, std::size_t) { return callback_frame = __builtin_frame_address(0), 0; },
               nullptr, "", 0);
  CHECK(is_near(number_of(callback_frame), __builtin_frame_address(0)));
  CHECK_FALSE(is_near(faulty_stack_address(), __builtin_frame_address(0)));
}

TEST_CASE("the gate comes back from a library that has overwritten the saved registers",
          "[in_process][also_sealed]") {
  for (int round = 0; round < 3; ++round) CHECK(faulty_spoil_registers(round) == round);
  CHECK(*secret_in_safe() == secret[0]);
}

TEST_CASE("errno survives the gate in both directions", "[any]") {
  std::thread{[] {
    errno = EDOM;
    const int seen = faulty_swap_errno(ERANGE);
    const int left = errno;
    CHECK(seen == EDOM);
    CHECK(left == ERANGE);
  }}.join();
  const auto swap = [](void*, const char*, std::size_t) { return std::exchange(errno, EPIPE); };
  errno = EDOM;
  const int seen = faulty_visit(swap, nullptr, secret_in_safe(), 4) - 1;
  const int left = errno;
  CHECK(seen == EDOM);
  CHECK(left == EPIPE);
}

TEST_CASE("a callback uses SAFE, sees the original buffer, and calls libraries again", "[any]") {
  static constexpr faulty_visitor descend = [](void* user, const char* data, std::size_t size) {
    CHECK(data == secret_in_safe());
    CHECK(checksum_of_secret() == expected_checksum());
    return size == 0 ? 0 : faulty_visit(*static_cast<const faulty_visitor*>(user), user, data, size - 1);
  };
  CHECK(faulty_visit(descend, const_cast<faulty_visitor*>(&descend), secret_in_safe(), 10) == 11);
}

TEST_CASE("SAFE is locked again after a callback") {
  check_stopped(
      [] {
        faulty_visit_then_peek([](void*, const char*, std::size_t) -> int { return *secret_in_safe(); },
                               nullptr, number_of(secret_in_safe()));
      },
      "faulty:faulty_visit_then_peek", "read of SAFE");
}

TEST_CASE("a library's thread can call back", "[any]") {
  int answer = 7;
  CHECK(faulty_visit_in_thread([](void* user, const char*, std::size_t) { return *static_cast<int*>(user); },
                               &answer) == 7);
}

TEST_CASE("an exception from a callback reaches the caller, and the gate works on", "[any]") {
  const auto refuse = [](void*, const char*, std::size_t) -> int { throw std::range_error{"refused"}; };
  const bool passed_earlier = GENERATE(false, true);
  faulty_remember(refuse);
  int caught = 0;
  for (int round = 0; round < 500; ++round) {
    try {
      passed_earlier ? faulty_visit_remembered() : faulty_visit(refuse, nullptr, secret_in_safe(), 4);
    } catch (const std::range_error&) {
      ++caught;
    }
  }
  CHECK(caught == 500);
  CHECK(checksum_of_secret() == expected_checksum());
}

TEST_CASE("one wrapped library calls another", "[any][in_process]") {
  int calls = 0;
  const pipe_ends pipe;
  secret_in_safe();
  CHECK(faulty_checksum(number_of(secret.data()), 8) == expected_checksum());
  const auto counting = compart::replace<crc32>([&](auto next, uLong crc, const Bytef* data, uInt size) {
    // The kernel would not wait for SAFE to open.
    calls += write(pipe.writing(), secret_in_safe(), 1) == 1 ? 1 : 0;
    return next(crc, data, size);
  });
  CHECK(faulty_checksum(number_of(secret.data()), 8) == expected_checksum());
  CHECK(calls == 1);
}

TEST_CASE("a thread can be cancelled inside a call", "[any][cancel]") {
  static const pipe_ends ready, never;
  static char seen = 0;
  pthread_t thread{};
  pthread_create(
      &thread, nullptr,
      [](void*) -> void* {
        const struct reads_safe {
          ~reads_safe() { seen = *secret_in_safe(); }
        } while_unwinding;
        faulty_stack_address();
        faulty_wait(ready.writing(), never.reading());
        return nullptr;
      },
      nullptr);
  ready.take();
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  CHECK(result == PTHREAD_CANCELED);
  CHECK(seen == secret[0]);
  const pipe_ends pipe;
  CHECK(write(pipe.writing(), secret_in_safe(), 1) == 1);
}

TEST_CASE("a forked child works while other threads were inside the gate and the allocator", "[any][fork]") {
  check_passed(in_child([] {
    std::atomic<bool> done = false;
    secret_in_safe();
    expected_checksum();
    std::thread caller{[&] {
      while (!done) checksum_of_secret();
    }};
    std::thread allocator{[&] {
      while (!done) compart::safe_free(compart::safe_alloc(100'000));
    }};
    for (int round = 0; round < 30; ++round) {
      const pid_t child = fork();
      if (child == 0) {
        compart::safe_free(compart::safe_alloc(100'000));
        compart::replace<crc32>([](auto, uLong, const Bytef*, uInt) { return 0UL; }).revert();
        _exit(checksum_of_secret() == expected_checksum() ? 0 : 1);
      }
      int status = -1;
      EXPECT(waitpid(child, &status, 0) == child && status == 0);
    }
    done = true;
    caller.join();
    allocator.join();
  }));
}

TEST_CASE("threads that come and go leave no mappings", "[any][memory]") {
  const auto use_once = [] { std::thread{checksum_of_secret}.join(); };
  use_once();
  const long before = mapping_count();
  for (int round = 0; round < 100; ++round) use_once();
  CHECK(mapping_count() - before < 10);
}

TEST_CASE("wrapped calls work in thread-exit destructors", "[any]") {
  static std::atomic<int> right = 0;
  struct at_exit {
    ~at_exit() { right += checksum_of_secret() == expected_checksum() ? 1 : 0; }
  };
  pthread_key_t key{};
  pthread_key_create(&key, [](void*) { const at_exit now; });
  std::thread{[&] {
    thread_local const at_exit destructor;
    pthread_setspecific(key, &destructor);
    checksum_of_secret();
  }}.join();
  pthread_key_delete(key);
  CHECK(right == 2);
}

TEST_CASE("a function that the installed library lacks is refused when it is called", "[any]") {
  check_aborted(in_child([] { faulty_from_the_future(); }),
                "faulty_from_the_future was called, but the installed libfaulty.so does not have it");
}
