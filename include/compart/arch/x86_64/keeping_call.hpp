#pragma once

#include <algorithm>
#include <type_traits>

#include <compart/arch/x86_64/calling_convention.hpp>

// gcc keeps a caller's values in any register that it has seen a callee of the same file leave alone, and
// may not align the stack for it. What takes that callee's place must put up with both.

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

template <class Type>
struct call_needs;

template <class Result, class... Parameters>
struct call_needs<Result(Parameters...)> {
  template <class T>
  using passed = std::conditional_t<std::is_reference_v<T>, void*, T>;
  template <class T>
  static constexpr bool is_integer =
      std::is_scalar_v<passed<T>> && !std::is_floating_point_v<T> && sizeof(passed<T>) <= sizeof(word);
  template <class T>
  static constexpr std::size_t padded_words = (sizeof(T) + alignof(T) - 1) / sizeof(word) + 1;
  template <class T>
  static constexpr bool is_floating = std::is_same_v<T, float> || std::is_same_v<T, double>;

  // At least as many as the arguments take on the stack.
  static consteval std::size_t stack_words() {
    constexpr std::size_t integers = ((std::is_class_v<Result> || std::is_union_v<Result> ? 1U : 0U) + ... +
                                      is_integer<Parameters>),
                          floats = (0U + ... + is_floating<Parameters>);
    if constexpr (((is_integer<Parameters> || is_floating<Parameters>)&&...)) {
      return std::max(integers, integer_argument_registers) - integer_argument_registers +
             std::max(floats, floating_argument_registers) - floating_argument_registers;
    } else {
      return (0 + ... + padded_words<passed<Parameters>>);
    }
  }

  // How many of rax and rdx, or else of xmm0 and xmm1, may hold the result.
  static consteval int result_registers(bool of_integers) {
    if constexpr (std::is_void_v<Result>) {
      return 0;
    } else if constexpr (is_integer<Result> || is_floating<Result>) {
      return is_integer<Result> == of_integers ? 1 : 0;
    } else if constexpr (std::is_class_v<Result> && sizeof(Result) > 2 * sizeof(word)) {
      return 1;
    } else {
      return sizeof(Result) > sizeof(word) ? 2 : 1;
    }
  }
};

#ifdef __GCC_HAVE_DWARF2_CFI_ASM
#define COMPART_DETAIL_IF_UNWINDING(text) text
#else
#define COMPART_DETAIL_IF_UNWINDING(text)
#endif

// Calls the function with the same arguments, and changes no register but those of its result.
// clang-format off
template <auto Function, class Type>
[[gnu::naked]] void call_keeping_registers() {
  asm(R"(
    endbr64
    push %%rbp
    )" COMPART_DETAIL_IF_UNWINDING(".cfi_def_cfa_offset 16; .cfi_offset %%rbp, -16") R"(
    mov %%rsp, %%rbp
    )" COMPART_DETAIL_IF_UNWINDING(".cfi_def_cfa_register %%rbp") R"(
    .irp each, rax, rdx, rcx, rsi, rdi, r8, r9, r10, r11
      push %%\each
    .endr
    sub $(256 + 8 * %c1), %%rsp
    and $-64, %%rsp
    .irp each, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
      movups %%xmm\each, -328 + 16 * \each(%%rbp)
    .endr
    .if %c1
      mov $%c1, %%r11d
    1:
      mov 8(%%rbp, %%r11, 8), %%rax
      mov %%rax, -8(%%rsp, %%r11, 8)
      dec %%r11d
      jnz 1b
    .endif
    call %P0
    .irp each, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
      .if \each >= %c3
        movups -328 + 16 * \each(%%rbp), %%xmm\each
      .endif
    .endr
    .if %c2 < 1
      mov -8(%%rbp), %%rax
    .endif
    .if %c2 < 2
      mov -16(%%rbp), %%rdx
    .endif
    lea -72(%%rbp), %%rsp
    .irp each, r11, r10, r9, r8, rdi, rsi, rcx
      pop %%\each
    .endr
    leave
    )" COMPART_DETAIL_IF_UNWINDING(".cfi_def_cfa %%rsp, 8") R"(
    ret
  )" : : "X"(Function), "i"(std::integral_constant<std::size_t, call_needs<Type>::stack_words()>::value),
         "i"(std::integral_constant<int, call_needs<Type>::result_registers(true)>::value),
         "i"(std::integral_constant<int, call_needs<Type>::result_registers(false)>::value));
}
// clang-format on

}  // namespace compart::detail::arch
#pragma GCC visibility pop
