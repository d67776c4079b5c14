// COMPART_ON_VIOLATION=log.

#include "support/faulty.hpp"
#include "support/test.hpp"

namespace {
const environment logging{"COMPART_ON_VIOLATION=log"};
}

TEST_CASE("log mode reports each place once, and lets the access through", "[in_process]") {
  const ending end = in_child(
      [] {
        static int heard = 0;
        compart::on_violation([](const compart::violation& found) {
          heard += found.action == compart::violation_action::log ? 1 : 100;
        });
        const compart::safe_vector<char> ones(5'000, 1);
        for (int round = 0; round < 3; ++round) {
          EXPECT(faulty_sum_twice(number_of(ones.data()), ones.size() >> (3 * round)) ==
                 static_cast<int>(ones.size() >> (3 * round)) * 2);
          EXPECT(faulty_poke(number_of(secret_in_safe()), '0' + round) == 0 &&
                 *secret_in_safe() == '0' + round);
        }
        EXPECT(heard == 3 && compart::stats().violations == 3);
      },
      logging);
  check_passed(end);
  CHECK(count_of(end.output, "compart: violation in faulty:faulty_sum_twice: read of SAFE") == 2);
  CHECK(count_of(end.output, "compart: violation in faulty:faulty_poke: write of SAFE") == 1);
}

TEST_CASE("log mode lets a library's thread through", "[in_process]") {
  const ending end =
      in_child([] { EXPECT(faulty_peek_in_thread(number_of(secret_in_safe())) == secret[0]); }, logging);
  check_passed(end);
  CHECK(end.says("violation in faulty:faulty_peek_in_thread: read of SAFE"));
}

TEST_CASE("in log mode anything else aborts") {
  check_reported(in_child([] { faulty_crash(faulty_null); }, logging), "faulty:faulty_crash",
                 "crash on read");
  check_reported(in_child([] { faulty_text_at(number_of(secret_in_safe())); }, logging),
                 "faulty:faulty_text_at", "points into SAFE");
}

TEST_CASE("the application's own SIGTRAP is not taken for a step", "[signals]") {
  CHECK(in_child([] { asm volatile("int3"); }, logging).signal == SIGTRAP);
}
