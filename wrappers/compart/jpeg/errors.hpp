#pragma once

// The error manager that jpeg_std_error installs. It runs on the application's side, since it prints and
// exits, and has to work for a handle whose library is gone.

#include <cstdio>
#include <cstdlib>
#include <cstring>
// jpeglib.h needs FILE.
#include <dlfcn.h>
#include <jpeglib.h>

#include <compart/describe/values.hpp>

// The same library is built with either interface. Debian has the first, and Ubuntu the second.
#if JPEG_LIB_VERSION == 62
#define COMPART_DETAIL_JPEG_SONAME "libjpeg.so.62"
#define COMPART_DETAIL_JPEG_BLOCK_SIZE DCT_scaled_size
#else
#define COMPART_DETAIL_JPEG_SONAME "libjpeg.so.8"
#define COMPART_DETAIL_JPEG_BLOCK_SIZE DCT_h_scaled_size
#endif

#pragma GCC visibility push(hidden)
namespace compart::detail::jpeg {

// Its text is the message's parameter.
inline constexpr int stopped_call = -1;

inline const char* format_of(const jpeg_error_mgr& errors) {
  const int code = errors.msg_code;
  if (code == stopped_call) return "%s";
  if (code > 0 && code <= errors.last_jpeg_message) return errors.jpeg_message_table[code];
  const bool is_addon = errors.addon_message_table != nullptr && code >= errors.first_addon_message &&
                        code <= errors.last_addon_message;
  return is_addon ? errors.addon_message_table[code - errors.first_addon_message] : nullptr;
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
inline void format_message(j_common_ptr codec, char* text) {
  jpeg_error_mgr& errors = *codec->err;
  const char* format = format_of(errors);
  if (format == nullptr) {
    errors.msg_parm.i[0] = errors.msg_code;
    format = errors.jpeg_message_table[0];
  }
  const char* first = std::strchr(format, '%');
  if (first != nullptr && first[1] == 's') {
    char parameter[JMSG_STR_PARM_MAX + 1] = {};
    std::memcpy(parameter, errors.msg_parm.s, JMSG_STR_PARM_MAX);
    (void)std::snprintf(text, JMSG_LENGTH_MAX, format, parameter);
    return;
  }
  const int* n = errors.msg_parm.i;
  (void)std::snprintf(text, JMSG_LENGTH_MAX, format, n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7]);
}
#pragma GCC diagnostic pop

inline void print_message(j_common_ptr codec) {
  char text[JMSG_LENGTH_MAX];
  codec->err->format_message(codec, text);
  (void)std::fprintf(stderr, "%s\n", text);
}

// A level below zero is a warning. A corrupt file gives many, so only a trace shows more than the first.
inline void weigh_message(j_common_ptr codec, int level) {
  constexpr int shows_all_warnings = 3;
  jpeg_error_mgr& errors = *codec->err;
  if (errors.trace_level >= (level < 0 ? shows_all_warnings : level) ||
      (level < 0 && errors.num_warnings == 0))
    errors.output_message(codec);
  if (level < 0) ++errors.num_warnings;
}

inline void exit_with_message(j_common_ptr codec) {
  codec->err->output_message(codec);
  jpeg_destroy(codec);
  std::exit(EXIT_FAILURE);
}

inline void forget_messages(j_common_ptr codec) {
  codec->err->num_warnings = 0;
  codec->err->msg_code = 0;
}

// The installed library's, which is read-only. A null ends it.
inline const char* const* installed_messages() {
  void* library = dlopen(COMPART_DETAIL_JPEG_SONAME, RTLD_LAZY | RTLD_NOLOAD);
  const void* table = library != nullptr ? dlsym(library, "jpeg_std_message_table") : nullptr;
  if (table == nullptr)
    os::die("the installed libjpeg does not export jpeg_std_message_table. Set COMPART_JPEG_BACKEND=none.");
  return static_cast<const char* const*>(table);
}

inline jpeg_error_mgr* install_errors(jpeg_error_mgr* errors) {
  static const char* const* const messages = installed_messages();
  *errors = {exit_with_message,
             weigh_message,
             print_message,
             format_message,
             forget_messages,
             0,
             errors->msg_parm,
             0,
             0,
             messages,
             0,
             nullptr,
             0,
             0};
  while (messages[errors->last_jpeg_message + 1] != nullptr) ++errors->last_jpeg_message;
  return errors;
}

template <std::size_t Index = 0>
void explain(const arguments& call, const char* message) {
  jpeg_error_mgr& errors = *call.get<j_common_ptr>(Index)->err;
  errors.msg_code = stopped_call;
  (void)std::snprintf(errors.msg_parm.s, sizeof errors.msg_parm.s, "%s", message);
}

// The handler may destroy the struct, which has held garbage until now.
template <class Codec>
void explain_creation(const arguments& call, const char* message) {
  Codec& made = *call.get<Codec*>(0);
  Codec blank{};
  blank.err = made.err;
  blank.client_data = made.client_data;
  made = blank;
  explain(call, message);
}

}  // namespace compart::detail::jpeg
#pragma GCC visibility pop
