#pragma once

#include <cstdarg>
#include <cstring>
#include <type_traits>
#include <utility>

#include <compart/describe/signature.hpp>

// C types as constant data, and C values as words.

// gcc warns whenever va_list's type, which carries an attribute, is a template argument.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wattributes"
#pragma GCC diagnostic ignored "-Wignored-attributes"
#pragma GCC visibility push(hidden)
namespace compart::detail {

template <class T>
consteval type_facts facts_of() {
  using enum type_facts::category;
  constexpr bool is_const = std::is_const_v<T>;
  if constexpr (std::is_void_v<T>) {
    return {nothing, false, is_const};
  } else if constexpr (std::is_function_v<T>) {
    return {function};
  } else if constexpr (std::is_enum_v<T>) {
    return {integer, std::is_signed_v<std::underlying_type_t<T>>, is_const, false, sizeof(T)};
  } else if constexpr (std::is_arithmetic_v<T>) {
    return {std::is_integral_v<T> ? integer : floating, std::is_signed_v<T>, is_const, false, sizeof(T)};
  } else if constexpr (std::is_pointer_v<T>) {
    return {pointer, false, is_const, false, sizeof(void*)};
  } else if constexpr (requires { sizeof(T); }) {
    return {aggregate, false, is_const, std::is_arithmetic_v<std::remove_all_extents_t<T>>, sizeof(T)};
  } else {
    return {incomplete, false, is_const};
  }
}

// A type, what it points to, and what that points to.
struct type_chain {
  type_facts links[3];
};

template <class T, class Pointee = std::conditional_t<std::is_pointer_v<T>, std::remove_pointer_t<T>, void>>
inline constexpr type_chain chain_of{
    {facts_of<T>(), facts_of<Pointee>(),
     facts_of<std::conditional_t<std::is_pointer_v<Pointee>, std::remove_pointer_t<Pointee>, void>>()}};

template <class T>
[[gnu::always_inline]] inline word to_word(T value) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<word>(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    word bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    return bits;
  } else if constexpr (std::is_scalar_v<T>) {
    return static_cast<word>(value);
  } else {
    return 0;  // The declaration is refused, and one error is enough.
  }
}

template <class T>
[[gnu::always_inline]] inline T from_word(word bits) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<T>(bits);
  } else if constexpr (std::is_floating_point_v<T>) {
    T value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  } else if constexpr (std::is_same_v<T, bool>) {
    return (bits & 0xFF) != 0;  // the rest of the register is undefined
  } else if constexpr (std::is_scalar_v<T>) {
    return static_cast<T>(bits);
  } else {
    return {};
  }
}

template <class T>
[[gnu::always_inline]] inline T from_result(result_words words) {
  if constexpr (std::is_class_v<T>) {
    T value;
    std::memcpy(&value, &words, sizeof value);
    return value;
  } else if constexpr (!std::is_void_v<T>) {
    return from_word<T>(words.first);
  }
}

template <class T, class Call>
[[gnu::always_inline]] inline result_words to_result(Call call) {
  result_words words{};
  if constexpr (std::is_void_v<T>) {
    call();
  } else if constexpr (std::is_class_v<T>) {
    const T value = call();
    std::memcpy(&words, &value, sizeof value);
  } else {
    words.first = to_word<T>(call());
  }
  return words;
}

template <class Result, class... Parameters>
auto without_attributes(Result (*)(Parameters...)) -> Result (*)(Parameters...);

// Only for a noreturn function: clang makes that attribute part of the type.
template <class Function>
struct c_function
    : c_function<std::remove_pointer_t<decltype(without_attributes(std::declval<Function*>()))>> {};

template <class Result, class... Parameters>
struct c_function<Result(Parameters...)> {
  using result = Result;
  using type = Result(Parameters...);
  static constexpr std::size_t arity = sizeof...(Parameters);
  static constexpr bool is_variadic = false;
  static constexpr type_chain chains[] = {chain_of<Parameters>..., chain_of<Result>};

  template <std::size_t... Index>
  [[gnu::always_inline]] static Result call(void* function, [[maybe_unused]] const word* arguments,
                                            std::index_sequence<Index...> /*unused*/) {
    return reinterpret_cast<type*>(function)(from_word<Parameters>(arguments[Index])...);
  }

  // A variadic function has to be told how many floating-point registers are in use.
  static result_words invoke_variadic(void* function, const word* arguments) {
    return to_result<Result>([&]<std::size_t... Index>(std::index_sequence<Index...>) {
      return [&] {
        return reinterpret_cast<Result (*)(Parameters..., ...)>(function)(
            from_word<Parameters>(arguments[Index])..., 0);
      };
    }(std::index_sequence_for<Parameters...>{}));
  }

  static result_words invoke(void* function, const word* arguments) {
    if constexpr (std::is_scalar_v<Result>) {
      return {to_word(call(function, arguments, std::make_index_sequence<arity>{})), 0};
    } else {
      return to_result<Result>([&] { return call(function, arguments, std::make_index_sequence<arity>{}); });
    }
  }
};

template <class Result, class... Parameters>
struct c_function<Result(Parameters...) noexcept> : c_function<Result(Parameters...)> {};

using va_list_parameter = decltype(+std::declval<std::va_list&>());

// A printf-like function is described as its v-form. The gate formats first, and passes on one zero.
template <class Result, class... Parameters>
struct c_function<Result(Parameters..., ...)> : c_function<Result(Parameters..., va_list_parameter)> {
  static constexpr bool is_variadic = true;

  static result_words invoke(void* function, const word* arguments) {
    return c_function<Result(Parameters...)>::invoke_variadic(function, arguments);
  }
};

template <class Result, class... Parameters>
struct c_function<Result(Parameters..., ...) noexcept> : c_function<Result(Parameters..., ...)> {};

template <std::size_t Index, class First, class... Rest>
struct nth_type : nth_type<Index - 1, Rest...> {};
template <class First, class... Rest>
struct nth_type<0, First, Rest...> {
  using type = First;
};

template <std::size_t Index, class Result, class... Parameters>
auto nth_parameter(Result (*)(Parameters...)) ->
    typename nth_type<Index, Parameters..., int, int, int, int>::type;

template <class Function, std::size_t Index>
using parameter_of =
    decltype(nth_parameter<Index>(static_cast<typename c_function<Function>::type*>(nullptr)));

template <std::size_t... Index>
auto function_of_numbers(std::index_sequence<Index...>) -> int (*)(decltype(Index)...);

template <std::size_t Arity>
using undeclared_function =
    std::remove_pointer_t<decltype(function_of_numbers(std::make_index_sequence<Arity>{}))>;

}  // namespace compart::detail
#pragma GCC visibility pop
#pragma GCC diagnostic pop
