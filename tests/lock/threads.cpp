#include <atomic>
#include <compart/zlib.hpp>

#include "support/faulty.hpp"
#include "support/pipe.hpp"
#include "support/plain.hpp"
#include "support/sample_text.hpp"
#include "support/test.hpp"
#include "support/waiting.hpp"

namespace {

void block_all_signals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

// Wrapped calls, plain SAFE accesses, allocation and a system call on SAFE.
bool mixed_round(const bytes& text, uLong checksum, const pipe_ends& pipe) {
  compart::safe_vector<unsigned char> original{text.begin(), text.end()};
  compart::safe_vector<unsigned char> packed(compressBound(text.size())), restored(text.size());
  uLongf packed_size = packed.size(), restored_size = restored.size();
  bool right = compress2(packed.data(), &packed_size, original.data(), original.size(), 1) == Z_OK &&
               uncompress(restored.data(), &restored_size, packed.data(), packed_size) == Z_OK &&
               restored == original && crc32_z(0, text.data(), text.size()) == checksum;
  {
    const compart::safe_access open;
    right &= write(pipe.writing(), restored.data(), 1) == 1;
  }
  return right && pipe.take() == static_cast<char>(text[0]);
}

}  // namespace

TEST_CASE("threads that mix wrapped calls and SAFE work all finish, with right results", "[any]") {
  const unsigned count = GENERATE(1U, 2U, 8U, 64U);
  std::atomic<unsigned> right = 0;
  std::vector<std::thread> threads;
  for (unsigned seed = 0; seed < count; ++seed) {
    threads.emplace_back([&, seed] {
      block_all_signals();
      const bytes text = sample_text(2'000, seed);
      const uLong checksum = PLAIN_ZLIB(crc32_z)(0, text.data(), text.size());
      const pipe_ends pipe;
      for (unsigned round = 0; round < 256 / count; ++round)
        right += mixed_round(text, checksum, pipe) ? 1U : 0U;
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(right == 256);
}

TEST_CASE("a thread that waits for SAFE is not starved by overlapping calls") {
  std::atomic<bool> done = false;
  std::atomic<int> calling = 0, calls = 0;
  const bytes data(std::size_t{1} << 18);
  std::vector<std::thread> callers;
  for (int count = 0; count < 4; ++count) {
    callers.emplace_back([&] {
      for (++calling; !done; ++calls) crc32_z(0, data.data(), data.size());
    });
  }
  const auto counter = compart::make_safe<volatile int>(0);
  while (calling != 4) std::this_thread::yield();
  for (int round = 0; round < 50; ++round) {
    *counter = *counter + 1;
    CHECK(comes_true([&, before = calls.load()] { return calls > before + 4; }));
  }
  done = true;
  for (std::thread& thread : callers) thread.join();
  CHECK(*counter == 50);
}

TEST_CASE("SAFE stays locked until the last call is out", "[mprotect]") {
  const char* key = secret_in_safe();
  const pipe_ends pipe;
  blocked_call first, second;
  first.finish();
  CHECK(write(pipe.writing(), key, 1) == -1);
  second.finish();
  CHECK(write(pipe.writing(), key, 1) == 1);
}

TEST_CASE("a thread with every signal blocked waits for SAFE, and its violations are reported") {
  check_passed(in_child([] {
    const char* key = secret_in_safe();
    blocked_call call;
    std::thread reader{[&] {
      block_all_signals();
      EXPECT(*static_cast<const volatile char*>(key) == secret[0]);
    }};
    EXPECT(comes_true(other_threads_are_blocked));
    call.finish();
    reader.join();
  }));
  check_stopped(
      [] {
        std::thread{[] {
          block_all_signals();
          faulty_peek(number_of(secret_in_safe()));
        }}.join();
      },
      "faulty:faulty_peek", "read of SAFE");
}

TEST_CASE("a blocked call that keeps SAFE locked is named, and other calls still pass", "[mprotect]") {
  const ending end = in_child([] {
    const char* key = secret_in_safe();
    blocked_call call;
    std::thread reader{[&] { EXPECT(*static_cast<const volatile char*>(key) == secret[0]); }};
    EXPECT(comes_true(other_threads_are_blocked));
    // This queues behind the reader, which waits for the call, which waits for us.
    EXPECT(crc32(0, nullptr, 0) == 0);
    call.finish();
    reader.join();
  });
  check_passed(end);
  CHECK(end.says("compart: a thread has waited 2 s for SAFE, which one of these calls keeps locked: "));
  CHECK(end.says("faulty:faulty_wait"));
}

TEST_CASE("a call that waits for a safe_access scope says so", "[mprotect]") {
  const ending end = in_child([] {
    const pipe_ends messages;
    dup2(messages.writing(), STDERR_FILENO);
    std::thread caller;
    {
      const compart::safe_access open;
      caller = std::thread{[] { crc32(0, nullptr, 0); }};
      for (char each = 0; each != '\n';) fmt::print("{}", each = messages.take());
    }
    caller.join();
  });
  check_passed(end);
  CHECK(end.says("compart: a wrapped call has waited 2 s for a safe_access scope to end."));
}
