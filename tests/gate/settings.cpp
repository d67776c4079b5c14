// What a program has set in a library holds in each new instance of it.

#include <compart/switch_backend.hpp>
#include <compart/wrap.hpp>
#include <thread>

#include "support/helpers.hpp"
#include "support/patches.hpp"
#include "support/tuned.h"

// clang-format off
COMPART_LIBRARY(tuned, "libtuned.so");
COMPART_WRAP(tuned, tuned_set,             (value)(value), cannot_fail.sets_for_library());
COMPART_WRAP(tuned, tuned_set_for_thread,  (value),        cannot_fail.sets_for_thread());
COMPART_WRAP(tuned, tuned_set_unannounced, (value),        cannot_fail);
COMPART_WRAP(tuned, tuned_sum_of_settings, (),             cannot_fail);
COMPART_WRAP(tuned, tuned_crash,           (),             fails_with(-1));
// clang-format on

namespace {

void set_all() {
  tuned_set(0, 1);
  tuned_set(1, 20);
  tuned_set(0, 300);
  tuned_set_for_thread(4'000);
  // Not described as a setting, so it shows that the instance is new.
  tuned_set_unannounced(50'000);
  EXPECT(tuned_sum_of_settings() == 54'320);
}

void expect_all_but_the_unannounced() {
  std::thread{[] { EXPECT(tuned_sum_of_settings() == 320); }}.join();
  EXPECT(tuned_sum_of_settings() == 4'320);
}

}  // namespace

TEST_CASE("a library's settings hold after its helper has crashed", "[helper]") {
  check_passed(in_child(
      [] {
        set_all();
        EXPECT(tuned_crash() == -1);
        expect_all_but_the_unannounced();
      },
      in_helper));
}

TEST_CASE("a library's settings follow it to a helper", "[once]") {
  check_passed(in_child([] {
    set_all();
    compart::switch_backend("tuned", "process");
    expect_all_but_the_unannounced();
  }));
}

TEST_CASE("a library's settings follow it through an upgrade and back", "[any]") {
  check_passed(in_child([] {
    set_all();
    repairs().apply(upgrade_of("tuned", built("libtuned.so"), "new"));
    expect_all_but_the_unannounced();
    tuned_set(1, 0);
    repairs().revert("new");
    EXPECT(tuned_sum_of_settings() == 54'300);
  }));
}
