// SAFE takes addresses only as it grows, so others may take some first.

#include <thread>

#include "support/faulty.hpp"
#include "support/test.hpp"

TEST_CASE("memory that the application maps in SAFE's way is not SAFE, and SAFE stops short of it",
          "[memory]") {
  const ending end = in_child([] {
    char* place = secret_in_safe() - number_of(secret_in_safe()) % 4096 + (64 << 20);
    EXPECT(mmap(place, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
                0) == place);
    place[1] = 'x';
    EXPECT(!compart::is_safe(place) && faulty_over_read(place, 2, 1) == 'x' &&
           faulty_find(place + 1, 'x') == place + 1);
    EXPECT(compart::is_safe(compart::safe_alloc(32 << 20)));
    try {
      (void)compart::safe_alloc(64 << 20);
    } catch (const std::bad_alloc&) {
      fmt::print("refused, and {}", place[1]);
    }
  });
  check_passed(end);
  CHECK(end.output ==
        "compart: SAFE cannot grow, since the program has mapped memory next to it.\nrefused, and x");
}

TEST_CASE("a library cannot hand out a pointer to where SAFE will grow", "[memory]") {
  check_reported(in_child([] { faulty_bytes_at(number_of(secret_in_safe()) + (64 << 20), 1); }),
                 "faulty:faulty_bytes_at", "SAFE");
}

TEST_CASE("SAFE grows to most of a limit on address space that is set later", "[memory]") {
  check_stopped(
      [] {
        const auto room = static_cast<rlim_t>(process_status("VmSize") + 400'000) << 10;
        const rlimit limit{room, room};
        EXPECT(setrlimit(RLIMIT_AS, &limit) == 0);
        faulty_peek(number_of(compart::safe_alloc(300 << 20)) + (299 << 20));
      },
      "faulty:faulty_peek", "read of SAFE");
}

TEST_CASE("a library's stack is as deep as RLIMIT_STACK allows", "[memory]") {
  check_passed(in_child([] {
    const rlimit deep{64 << 20, 64 << 20};
    EXPECT(setrlimit(RLIMIT_STACK, &deep) == 0);
    const auto use_stack = [] { EXPECT(faulty_poke(faulty_stack_address() - (32 << 20), 1) >= 0); };
    use_stack();
    std::thread{use_stack}.join();
  }));
}
