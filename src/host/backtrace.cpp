#include <dlfcn.h>
#include <unwind.h>

#include <cstdio>
#include <cstring>

#include "library_side.hpp"

namespace compart::detail::host {
namespace {

struct backtrace {
  std::span<char> text;
  bool is_past_handler = false;
};

_Unwind_Reason_Code add_frame(_Unwind_Context* frame, void* pointer) {
  auto& [text, is_past_handler] = *static_cast<backtrace*>(pointer);
  int is_interrupted = 0;
  const word address = _Unwind_GetIPInfo(frame, &is_interrupted);
  is_past_handler |= is_interrupted != 0;
  if (Dl_info place{};
      is_past_handler && address != 0 && dladdr(reinterpret_cast<void*>(address), &place) != 0) {
    const std::size_t size = std::strlen(text.data());
    const char* file = std::strrchr(place.dli_fname, '/');
    if (size + 200 > text.size() || (file != nullptr && std::strstr(file, "/libffi") != nullptr))
      return _URC_END_OF_STACK;
    (void)std::snprintf(
        &text[size], text.size() - size, "%s (%s+%#lx)\n", place.dli_sname != nullptr ? place.dli_sname : "?",
        file != nullptr ? file + 1 : place.dli_fname, address - reinterpret_cast<word>(place.dli_fbase));
  }
  return _URC_NO_REASON;
}

}  // namespace

void write_backtrace(std::span<char> text) {
  backtrace state{text};
  _Unwind_Backtrace(add_frame, &state);
}

}  // namespace compart::detail::host
