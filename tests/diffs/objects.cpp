// Fixes in C++, to code that has state and exceptions.

#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>

#include "cases.h"

namespace {

volatile int three = 3;
long destroyed = 0;

struct guard {
  ~guard() { ++destroyed; }
};

struct shape {
  virtual ~shape() = default;
  [[nodiscard]] virtual long area() const = 0;
};

struct square : shape {
  [[nodiscard]] long area() const override { return side * EITHER(2, side); }
  long side = 5;
};

std::unique_ptr<shape> kept_shape = std::make_unique<square>();
std::map<std::string, long> visits;
std::function<long(long)> kept_function = [factor = 3L](long value) { return value * factor + EITHER(0, 1); };

APART long visit(const std::string& name) {
  static const std::string prefix = std::to_string(destroyed) + " is long enough for the heap";
  return ++visits[prefix + name] * EITHER(1, 100);
}

APART void old_thrower() {
  if (three == 3) throw std::out_of_range{"old"};
}

APART long new_thrower() {
  const guard counted;
#ifdef FIXED
  if (three == 3) throw std::domain_error{"a new message"};
#endif
  return three;
}

APART long old_catcher() try { return new_thrower(); } catch (const std::logic_error& error) {
  return static_cast<long>(strlen(error.what()));
}

// Only its exception table differs.
APART long other_type() try {
  old_thrower();
  return 0;
} catch (const EITHER(std::runtime_error, std::out_of_range)&) {
  return 1;
} catch (...) {
  return 2;
}

APART long passing() {
  const guard counted;
  old_thrower();
  return EITHER(1, 2);
}

APART long cleaned() {
  const long before = destroyed;
  try {
    passing();
  } catch (const std::out_of_range&) {
    return destroyed - before + EITHER(0, 10);
  }
  return -1;
}

APART long EITHER(old_target, new_target)(long value) { return value + EITHER(1, 2); }

APART long through_pointer() {
  long (*const volatile target)(long) = EITHER(old_target, new_target);
  return target(three);
}

}  // namespace

const char* ask(const char* question) {
  ANSWER(visit, visit(question));
  ANSWER(area, kept_shape->area());
  ANSWER(function, kept_function(three));
  ANSWER(thrown, old_catcher());
  ANSWER(other_type, other_type());
  ANSWER(cleaned, cleaned());
  ANSWER(pointer, through_pointer());
  return "unknown";
}
