#pragma once

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>

#include <compart/describe/c_types.hpp>
#include <compart/describe/values.hpp>
#include <compart/os/memory.hpp>
#include <compart/os/message.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A va_list points into the caller's stack, and its strings may be in SAFE. So the text is formatted on the
// application's side, and the library gets a format that prints just that text when given one zero.
class preformatted {
 public:
  preformatted(const char* format, va_list_parameter values) {
    const os::errno_keeper keeper;
    std::va_list again;
    va_copy(again, values);
    const int length = std::vsnprintf(nullptr, 0, format, again);
    va_end(again);
    const auto size = static_cast<std::size_t>(length > 0 ? length : 0);
    // The text is printed at the end of the buffer, then escaped towards the front.
    capacity_ = size * nul.size() + 2;
    escaped_ = static_cast<char*>(std::calloc(capacity_, 1));
    if (escaped_ == nullptr) os::die("out of memory while formatting {} bytes for a library.", size);
    char* text = escaped_ + capacity_ - size - 1;
    (void)std::vsnprintf(text, size + 1, format, values);
    char* next = escaped_;
    for (const char character : std::string_view{text, size}) {
      const std::string_view piece = character == '\0'  ? nul
                                     : character == '%' ? "%%"
                                                        : std::string_view{&character, 1};
      next += piece.copy(next, piece.size());
    }
    *next = '\0';
  }
  preformatted(const preformatted&) = delete;
  preformatted& operator=(const preformatted&) = delete;
  ~preformatted() {
    explicit_bzero(escaped_, capacity_);
    std::free(escaped_);
  }

  [[nodiscard]] const char* format() const { return escaped_; }

 private:
  static constexpr std::string_view nul = "%1$c";

  char* escaped_;
  std::size_t capacity_;
};

// Ends a va_list however its function is left.
struct variable_arguments {
  variable_arguments() = default;
  variable_arguments(const variable_arguments&) = delete;
  variable_arguments& operator=(const variable_arguments&) = delete;
  ~variable_arguments() { va_end(list); }

  std::va_list list;
};

constexpr bool takes_format(const signature& function) {
  const field_list& parameters = function.parameters;
  return parameters.count != 0 && parameters.items[parameters.count - 1].means.is == kind::format_arguments;
}

constexpr bool has_cases(const signature& function) {
  const field_list& parameters = function.parameters;
  return parameters.count != 0 && parameters.items[parameters.count - 1].means.is == kind::typed_arguments;
}

// Fills in the values of the case that the arguments choose, and returns that.
[[gnu::cold, gnu::noinline]] inline const signature& unpack_case(const signature& function,
                                                                 const word* arguments, word* values) {
  const std::size_t fixed = function.parameters.count - 1U;
  const signature* chosen = function.parameters.items[fixed].means.chooses_case({arguments, 0});
  if (chosen == nullptr || chosen->parameters.count < fixed)
    os::die("{} is called in a way that none of its cases describes. Add a COMPART_CASE for it.",
            function.name);
  std::copy_n(arguments, fixed, values);
  variable_arguments rest;
  va_copy(rest.list, from_word<va_list_parameter>(arguments[fixed]));
  for (const field& item : std::span{chosen->parameters.begin() + fixed, chosen->parameters.end()}) {
    values[item.index] = item.type.is == type_facts::category::floating
                             ? to_word(va_arg(rest.list, double))
                             : extended(va_arg(rest.list, word), item.type);
  }
  return *chosen;
}

inline result_words invoke_with_list(const signature* function, void* target, word* arguments, ...) {
  std::va_list zero;
  va_start(zero, arguments);
  arguments[function->parameters.count - 1] = address_of(zero);
  const result_words result = function->invoke(target, arguments);
  va_end(zero);
  return result;
}

// Calls a library's function. A format must have been through `preformatted`.
inline result_words invoke(const signature& function, void* target, word* arguments) {
  return takes_format(function) ? invoke_with_list(&function, target, arguments, 0)
                                : function.invoke(target, arguments);
}

// Runs `call` on a copy of the arguments in which any format has been through `preformatted`.
template <class Call>
result_words with_format_applied(const signature& function, const word* arguments, Call call) {
  const std::size_t count = function.parameters.count;
  word changed[most_parameters];
  std::copy_n(arguments, count, changed);
  if (!takes_format(function) || arguments[count - 2] == 0) return call(changed);
  const preformatted text{from_word<const char*>(arguments[count - 2]),
                          from_word<va_list_parameter>(arguments[count - 1])};
  changed[count - 2] = address_of(text.format());
  return call(changed);
}

}  // namespace compart::detail
#pragma GCC visibility pop
