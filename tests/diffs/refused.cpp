// Each macro turns on one change in C++, as in refused.c.

#include <algorithm>
#include <coroutine>
#include <functional>

#include "cases.h"

namespace {

volatile int three = 3;
std::function<int(int)> first, second;

APART void store() {
#if defined(STORED_LAMBDA)
  second = [](int value) { return -value; };
  if (second(three) > 0) return;
#elif defined(LOCAL_LAMBDA)
  if (std::any_of(&three, &three + 1, [](int value) { return value < 0; })) return;
#endif
  first = [](int value) { return value + 1000; };
  second = [](int value) { return value * 7; };
}

struct steps {
  struct promise_type {
    steps get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    static std::suspend_always initial_suspend() { return {}; }
    static std::suspend_always final_suspend() noexcept { return {}; }
    static void unhandled_exception() {}
  };
  std::coroutine_handle<promise_type> handle;
};

APART steps count_up() {
#ifdef SUSPENSION
  if (three == 0) co_await std::suspend_always{};
#endif
  for (;; three = three + 1) co_await std::suspend_always{};
}

struct left {
  virtual int one() { return 1; }
};
struct right {
  virtual int other() { return 2; }
};
struct both : left,
              right{
#ifdef SECOND_BASE
                  int other() override {
                    return three + 4;
}
#else
                  int other() override{return three + 3;
}
#endif
}
object;
right* volatile as_right = &object;

}  // namespace

const char* ask(const char* question) {
  static const steps kept = count_up();
  if (!first) store();
  ANSWER(stored, first(2) * 100 + second(2));
  ANSWER(resumed, (kept.handle.resume(), three));
  ANSWER(other, as_right->other());
  return "unknown";
}
