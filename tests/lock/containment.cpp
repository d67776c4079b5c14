#include <cerrno>

#include "support/faulty.hpp"
#include "support/pipe.hpp"
#include "support/test.hpp"

namespace {
const environment reads_allowed{"COMPART_ACCESS=read"};

void read_secret() { EXPECT(faulty_peek(number_of(secret_in_safe())) == secret[0]); }

void write_secret() {
  faulty_poke(number_of(secret_in_safe()), '!');
  EXPECT(*secret_in_safe() == '!');
}
}  // namespace

TEST_CASE("a library cannot read SAFE") {
  check_stopped(read_secret, "faulty:faulty_peek", "read of SAFE at 0x");
}

TEST_CASE("a library cannot write SAFE") {
  check_stopped(write_secret, "faulty:faulty_poke", "write of SAFE at 0x");
}

TEST_CASE("with COMPART_ACCESS=read a library can read SAFE, and still not write it", "[in_process]") {
  check_passed(in_child(read_secret, reads_allowed));
  check_reported(in_child(write_secret, reads_allowed), "faulty:faulty_poke", "write of SAFE");
}

TEST_CASE("with COMPART_ACCESS=read inputs in SAFE are not copied", "[in_process]") {
  const auto copied_is = [](int copied) {
    EXPECT((faulty_address_of(secret_in_safe(), 4) != number_of(secret_in_safe())) == (copied != 0));
  };
  check_passed(in_child(copied_is, 1));
  check_passed(in_child(copied_is, 0, reads_allowed));
}

TEST_CASE("a library cannot read memory that SAFE gained later") {
  check_stopped(
      [] {
        faulty_stack_address();
        const compart::safe_vector<char> grown(std::size_t{30} << 20, 'k');
        EXPECT(faulty_peek(number_of(&grown.back())) == 'k');
      },
      "faulty:faulty_peek", "in the block of 31457280 bytes");
}

TEST_CASE("a library cannot touch the heap's metadata") {
  const auto touch = [](int which) {
    using namespace compart::detail;
    const granule slab = granule_at(number_of(secret_in_safe()));
    const void* const places[] = {&root(), &span_of(slab), states_of(slab), this_thread().cache};
    faulty_peek(number_of(places[which]));
  };
  check_stopped(touch, GENERATE(range(0, 4)), "faulty:faulty_peek", "read of SAFE");
}

TEST_CASE("a library cannot pass SAFE to a system call") {
  const auto sends = [](int expected) {
    const pipe_ends pipe;
    EXPECT(faulty_send(pipe.writing(), number_of(secret_in_safe()), 8) == expected);
  };
  check_passed(in_child(sends, 8, unprotected));
  check_passed(in_child(sends, -EFAULT));
}

TEST_CASE("a library's thread cannot read SAFE during the call") {
  check_stopped([] { EXPECT(faulty_peek_in_thread(number_of(secret_in_safe())) == secret[0]); },
                "faulty:faulty_peek_in_thread", "read of SAFE");
}

TEST_CASE("after the call, only pkey stops a library's thread", "[in_process]") {
  const auto spy = [] {
    const pipe_ends wake, answer;
    faulty_start_spy(number_of(secret_in_safe()), wake.reading(), answer.writing());
    wake.put();
    EXPECT(answer.take() == secret[0]);
  };
  if (compart::backend_name() == "pkey") {
    check_stopped(spy, "faulty:faulty_start_spy", "read of SAFE");
  } else {
    check_passed(in_child(spy));
  }
}

TEST_CASE("SAFE is locked for a call inside safe_access, and open again after it") {
  check_stopped(
      [] {
        const compart::safe_access open;
        read_secret();
      },
      "faulty:faulty_peek", "read of SAFE");
  const pipe_ends pipe;
  const compart::safe_access outer;
  const compart::safe_access inner;
  faulty_stack_address();
  CHECK(write(pipe.writing(), secret_in_safe(), 4) == 4);
}

TEST_CASE("a library cannot move SAFE's bounds", "[in_process]") {
  check_reported(in_child([] { faulty_poke(number_of(&compart::detail::process().safe.size), 0); }),
                 "faulty:faulty_poke", "write of a guard page or protected memory");
}
