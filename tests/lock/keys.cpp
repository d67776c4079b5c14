#include <sys/mman.h>

#include <csetjmp>

#include "support/faulty.hpp"
#include "support/pipe.hpp"
#include "support/test.hpp"

TEST_CASE("the rights of other protection keys survive a call", "[pkey]") {
  const int other = pkey_alloc(0, PKEY_DISABLE_WRITE);
  REQUIRE(other >= 0);
  faulty_stack_address();
  faulty_visit([](void* key, const char*, std::size_t) { return pkey_get(*static_cast<int*>(key)); },
               const_cast<int*>(&other), "", 0);
  CHECK(pkey_get(other) == PKEY_DISABLE_WRITE);
  pkey_set(other, 0);
  faulty_stack_address();
  CHECK(pkey_get(other) == 0);
  pkey_free(other);
}

TEST_CASE("a signal handler can use SAFE and wrapped calls") {
  check_passed(in_child([] {
    static int seen = 0;
    secret_in_safe();
    struct sigaction action {};
    sigfillset(&action.sa_mask);
    action.sa_handler = [](int) { seen = *secret_in_safe() + faulty_over_read(secret_in_safe(), 2, 1); };
    sigaction(SIGUSR1, &action, nullptr);
    EXPECT(raise(SIGUSR1) == 0);
    EXPECT(seen == secret[0] + secret[1]);
  }));
}

TEST_CASE("SAFE works after siglongjmp out of a handler, and is still locked for calls") {
  check_stopped(
      [] {
        static sigjmp_buf back;
        secret_in_safe();
        (void)std::signal(SIGUSR1, [](int) { siglongjmp(back, 1); });
        if (sigsetjmp(back, 1) == 0) (void)raise(SIGUSR1);
        EXPECT(*secret_in_safe() == secret[0]);
        faulty_peek(number_of(secret_in_safe()));
      },
      "faulty:faulty_peek", "read of SAFE");
}

TEST_CASE("a handler that interrupts a library can use SAFE, and the library still cannot", "[pkey]") {
  check_passed(in_child([] {
    static const pipe_ends handled;
    secret_in_safe();
    (void)std::signal(SIGUSR1,
                      [](int) { handled.put(static_cast<char>(faulty_over_read(secret_in_safe(), 1, 0))); });
    blocked_call call;
    pthread_kill(call.native(), SIGUSR1);
    EXPECT(handled.take() == secret[0]);
  }));
}

TEST_CASE("other threads use SAFE while a call blocks", "[pkey]") {
  const pipe_ends pipe;
  const blocked_call call;
  CHECK(compart::safe_string{secret} == secret);
  CHECK(write(pipe.writing(), secret_in_safe(), 4) == 4);
}

TEST_CASE("a library cannot write the gate's records", "[pkey]") {
  check_reported(in_child([] {
                   faulty_stack_address();
                   faulty_poke(number_of(compart::detail::this_thread().innermost->inner.load()), 0);
                 }),
                 "faulty:faulty_poke", "write of a guard page or protected memory");
}
