#include <ffi.h>

#include <bit>
#include <cstdarg>

#include <compart/arch/x86_64/float_mode.hpp>

#include "host.hpp"

namespace compart::detail::host {
namespace {

using passing = wire::call_form::passing;

ffi_type* type_of(passing way) {
  return way == passing::integer  ? &ffi_type_uint64
         : way == passing::single ? &ffi_type_float
                                  : &ffi_type_double;
}

std::uint64_t own_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<std::uint64_t>(time.tv_sec * os::second + time.tv_nsec);
}

void call_with(wire::message& request, wire::call_form form) {
  ffi_type* types[wire::most_values];
  void* places[wire::most_values];
  for (std::size_t index = 0; index < request.count; ++index) {
    types[index] = type_of(form.of(index));
    places[index] = &request.values[index];
  }
  ffi_type* halves[] = {type_of(form.first_result), type_of(form.second_result), nullptr};
  ffi_type pair{0, 0, FFI_TYPE_STRUCT, halves};
  ffi_type* result_type = form.has_second_result ? &pair : halves[0];
  const unsigned fixed = request.count - (form.ends_in == wire::call_form::tail::variable ? 1U : 0U);
  ffi_cif interface;
  if (ffi_prep_cif_var(&interface, FFI_DEFAULT_ABI, fixed, request.count, result_type, types) != FFI_OK)
    give_up("libffi refused the form of a call");
  word result[2] = {};
  arch::float_mode{}.set_rounding(form.rounding);
  set_library_running(true);
  const std::uint64_t start = profile != nullptr ? own_time() : 0;
  ffi_call(&interface, reinterpret_cast<void (*)()>(request.subject), result, places);
  if (profile != nullptr) {
    __atomic_fetch_add(&profile->nanoseconds, own_time() - start, __ATOMIC_RELAXED);
    __atomic_fetch_add(&profile->calls, 1, __ATOMIC_RELAXED);
  }
  set_library_running(false);
  std::copy_n(result, 2, request.values);
}

void call_with_list(wire::message* request, wire::call_form form, ...) {
  std::va_list zero;
  va_start(zero, form);
  request->values[request->count - 1] = reinterpret_cast<word>(+zero);
  call_with(*request, form);
  va_end(zero);
}

}  // namespace

void make_call(wire::message& request) {
  const auto form = std::bit_cast<wire::call_form>(request.detail);
  form.ends_in == wire::call_form::tail::list ? call_with_list(&request, form, 0) : call_with(request, form);
}

}  // namespace compart::detail::host
