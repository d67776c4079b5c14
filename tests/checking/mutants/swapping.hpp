#pragma once

// One preload library holds the shipped wrappers and many mutants. As it starts, the description of the
// mutant that a variable names is written over the original.

#include <compart/wrap.hpp>
#include <tuple>

namespace mutants {

using compart::arguments;

template <class Number>
std::size_t as_count(Number number) {
  if constexpr (std::is_pointer_v<Number>) {
    return number != nullptr ? as_count(*number) : 0;
  } else {
    return number > 0 ? static_cast<std::size_t>(number) : 0;
  }
}

template <class Result, class... Parameters>
std::tuple<Result*, Parameters...> types_of(Result (*)(Parameters...));
template <class Function, std::size_t Index>
using type_at = std::tuple_element_t<Index, decltype(types_of(std::declval<Function>()))>;

template <class Function, std::size_t Index>
std::size_t parameter(const arguments& call) {
  return as_count(call.get<type_at<Function, Index + 1>>(Index));
}

// An error counts as nothing, also where the result is unsigned.
template <class Function>
std::size_t result(const arguments& call) {
  const std::size_t count = as_count(call.result<std::remove_pointer_t<type_at<Function, 0>>>());
  return count <= PTRDIFF_MAX ? count : 0;
}

template <class Struct, class Number>
Struct owner_of(Number Struct::*);
template <auto Member>
std::size_t field(const arguments& call) {
  return as_count(call.get<decltype(owner_of(Member))>(0).*Member);
}

template <auto First, auto Second>
std::size_t times(const arguments& call) {
  return First(call) * Second(call);
}

template <auto Length>
std::size_t one_less(const arguments& call) {
  const std::size_t count = Length(call);
  return count == 0 || count == compart::words::unknown_length ? count : count - 1;
}

template <auto Length>
std::size_t half(const arguments& call) {
  const std::size_t count = Length(call);
  return count == compart::words::unknown_length ? count : count / 2;
}

template <class Description>
void overwrite_if_chosen(const char* name, const Description& original, Description mutant) {
  namespace detail = compart::detail;
  const char* chosen = std::getenv("MUTANT");
  if (chosen == nullptr || std::strcmp(chosen, name) != 0) return;
  mutant.name = original.name;
  const detail::word place = detail::address_of(&original), page = place - place % detail::arch::page_size;
  detail::os::must_protect({page, place + sizeof original - page}, detail::os::read_write);
  std::memcpy(detail::bytes_at(place), &mutant, sizeof mutant);
}

}  // namespace mutants
