// Uses library.c through its wrapper.

#include <compart/control.hpp>
#include <compart/safe.hpp>

#include "cases.h"
#include "library.hpp"

namespace {

long add_to_new_handle() {
  meter* const fresh = meter_open();
  const long total = meter_add(fresh, 10);
  meter_close(fresh);
  return total;
}

}  // namespace

const compart::control_server control;

const char* ask(const char* question) {
  static meter* const kept = meter_open();
  static const auto secret = compart::make_safe<char>('S');
  ANSWER(kept, meter_add(kept, 10));
  ANSWER(fresh, add_to_new_handle());
  ANSWER(opened, meter_opened());
  ANSWER(in_thread, meter_in_thread());
  ANSWER(peek, meter_peek(reinterpret_cast<unsigned long>(secret.get())));
  ANSWER(crash, meter_crash());
  return "unknown";
}
