#include "keeper.h"

#include <compart/wrap.hpp>

#include "support/test.hpp"

inline int keeper_will_free(const compart::arguments& /*call*/) { return 1; }
inline bool keeper_is_done(const compart::arguments& call) { return call.get<int>(1) != 0; }

// clang-format off
COMPART_LIBRARY(keeper, "libkeeper.so");
COMPART_HANDLE(keeper, self, keeper);
COMPART_CALLBACK(keeper, hook, keeper_hook, (uses(self))(deallocation), cannot_fail);
COMPART_WRAP(keeper, keeper_create, (callback(hook)), returns(creates(self)).fails_with(nullptr));
COMPART_WRAP(keeper, keeper_take,   (uses(self).hands_over_if(keeper_will_free))(inout(fixed(8)).in_place()), fails_quietly);
COMPART_WRAP(keeper, keeper_work,   (uses(self).may_free_if(keeper_is_done))(value), fails_quietly);
// clang-format on

TEST_CASE("a library frees what it was handed only in a call that is described so") {
  const auto work = [](int is_done) {
    static void* freed = nullptr;
    keeper* made = keeper_create([](keeper* /*self*/, void* block) { freed = block; });
    auto* buffer = static_cast<char*>(compart::safe_alloc(8));
    keeper_take(made, buffer);
    keeper_work(made, is_done);
    EXPECT(freed == buffer);
  };
  check_passed(in_child(work, 1));
  check_stopped(work, 0, "keeper:keeper_work", "in a call that frees none");
}
