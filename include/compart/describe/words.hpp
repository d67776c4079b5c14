#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#include <compart/describe/signature.hpp>

namespace compart {

/// Numbers that a wrapper keeps with a handle, for lengths that no argument gives.
struct [[gnu::visibility("default")]] handle_notes {
  std::size_t values[8] = {};
};

/// The arguments of a call, for a length that has to be computed.
class [[gnu::visibility("default")]] arguments {
 public:
  arguments(const void* words, std::uint64_t result, const handle_notes* notes = nullptr)
      : words_{static_cast<const char*>(words)}, result_{result}, notes_{notes} {}

  template <class T>
  [[nodiscard]] T get(std::size_t index) const {
    return as<T>(words_ + index * sizeof(std::uint64_t));
  }

  /// Only for a struct's field: what lies at this offset in the struct.
  template <class T>
  [[nodiscard]] T at(std::size_t offset) const {
    return as<T>(words_ + offset);
  }

  /// Only in `used`.
  template <class T>
  [[nodiscard]] T result() const {
    return as<T>(&result_);
  }

  /// Only in `by_first`: the buffer's first element.
  template <class T>
  [[nodiscard]] T first() const {
    return as<T>(&result_);
  }

  /// Only in a callback: the notes of the handle whose call it comes from.
  [[nodiscard]] handle_notes notes() const { return notes_ != nullptr ? *notes_ : handle_notes{}; }

 private:
  template <class T>
  static T as(const void* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof(T));
    return value;
  }

  const char* words_;
  std::uint64_t result_;
  const handle_notes* notes_;
};

}  // namespace compart

#pragma GCC visibility push(hidden)
namespace compart::detail {

template <class Result, class... Parameters>
std::size_t length_by_call(Result (*function)(Parameters...), const arguments& call) {
  const Result length = [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    return function(call.get<Parameters>(Index)...);
  }(std::index_sequence_for<Parameters...>{});
  return length > 0 ? static_cast<std::size_t>(length) : 0;
}

}  // namespace compart::detail

// The vocabulary of COMPART_WRAP. docs/vocabulary.md explains each word.
namespace compart::words {

// For COMPART_LIBRARY.
inline constexpr detail::library_option shares_malloc{.shares_malloc = true};
inline constexpr detail::library_option separates_user_data{.separates_user_data = true};
inline constexpr detail::library_option keeps_own_heap{.keeps_own_heap = true};
constexpr detail::library_option version_from(const char* function) { return {.version_function = function}; }

constexpr detail::library_option allows_system_calls(const char* names) { return {.system_calls = names}; }

// Lengths, in elements.

constexpr detail::amount fixed(std::uint32_t count) {
  return {.from = detail::amount::source::fixed, .count = count};
}
constexpr detail::amount length_at(std::uint8_t sibling) {
  return {.from = detail::amount::source::sibling, .first = sibling};
}
constexpr detail::amount product(std::uint8_t first, std::uint8_t second) {
  return {.from = detail::amount::source::product, .first = first, .second = second};
}
constexpr detail::amount computed(std::size_t (*compute)(const arguments&)) {
  return {.from = detail::amount::source::computed, .compute = compute};
}
constexpr detail::amount by_first(std::size_t (*compute)(const arguments&)) {
  return {.from = detail::amount::source::by_first, .compute = compute};
}
/// What another function of the library returns for the call's first arguments.
template <auto Function>
inline constexpr detail::amount length_from =
    computed([](const arguments& call) { return detail::length_by_call(Function, call); });
/// What a computed length returns if it cannot be known. Such a buffer cannot be copied.
inline constexpr std::size_t unknown_length = SIZE_MAX;
inline constexpr detail::amount result{.from = detail::amount::source::result};
inline constexpr detail::amount null_ended{.from = detail::amount::source::terminator};

// Things that are passed as they are.

inline constexpr detail::shape value{};
inline constexpr detail::shape descriptor{.is = detail::kind::descriptor};
inline constexpr detail::shape file{.is = detail::kind::file};
inline constexpr detail::shape opaque{.is = detail::kind::opaque};
inline constexpr detail::shape user_data{.is = detail::kind::user_data};

// Memory that the caller lends.

inline constexpr detail::shape in{.is = detail::kind::buffer, .way = detail::flow::in};
inline constexpr detail::shape out{.is = detail::kind::buffer, .way = detail::flow::out};
inline constexpr detail::shape inout{.is = detail::kind::buffer, .way = detail::flow::both};
inline constexpr detail::shape c_string{.is = detail::kind::text, .way = detail::flow::in};
inline constexpr detail::shape path{.is = detail::kind::path, .way = detail::flow::in};
inline constexpr detail::shape format{.is = detail::kind::format, .way = detail::flow::in};
inline constexpr detail::shape format_arguments{.is = detail::kind::format_arguments};

/// Picks a COMPART_CASE by a variadic function's fixed arguments. Null refuses the call.
using call_case = const detail::signature*;
constexpr detail::shape one_of(call_case (*choose)(const arguments&)) {
  return {.is = detail::kind::typed_arguments, .chooses_case = choose};
}

// Memory that the library hands out.

constexpr detail::shape constant(detail::shape what) {
  return what.with(&detail::shape::lasts, detail::lifetime::forever);
}
constexpr detail::shape borrowed(detail::shape what) {
  return what.with(&detail::shape::lasts, detail::lifetime::handle);
}
constexpr detail::shape owned(detail::shape what) {
  return what.with(&detail::shape::lasts, detail::lifetime::callers);
}

// Handles.

constexpr detail::shape uses(const detail::record& type) {
  return detail::shape{.is = detail::kind::handle, .way = detail::flow::both, .part = detail::role::uses}.of(
      type);
}
/// A result that is a handle which exists already, as a node's parent does.
constexpr detail::shape borrowed(const detail::record& type) { return borrowed(uses(type)); }
constexpr detail::shape creates(const detail::record& type) {
  return uses(type).with(&detail::shape::part, detail::role::creates);
}
constexpr detail::shape resets(const detail::record& type) {
  return uses(type).with(&detail::shape::part, detail::role::resets);
}
constexpr detail::shape destroys(const detail::record& type) {
  return uses(type).with(&detail::shape::part, detail::role::destroys);
}

// Pointers to pointers.

constexpr detail::shape array_of(detail::shape element, detail::amount count) {
  return element.with(&detail::shape::behind, detail::indirection::array)
      .with(&detail::shape::array_length, count);
}
constexpr detail::shape through(detail::shape pointee) {
  return pointee.with(&detail::shape::behind, detail::indirection::through);
}
constexpr detail::shape yields(detail::shape pointee) {
  return pointee.with(&detail::shape::behind, detail::indirection::yields);
}

// Callbacks and allocator hooks.

constexpr detail::shape callback(const detail::signature& type) {
  return {.is = detail::kind::callback, .called = &type};
}
constexpr detail::shape allocation(detail::amount bytes) {
  return {.is = detail::kind::allocation, .length = bytes};
}
inline constexpr detail::shape deallocation{.is = detail::kind::deallocation};

inline constexpr detail::shape jump_buffer{.is = detail::kind::jump_buffer};

// Outcomes.

inline constexpr detail::outcome cannot_fail{};
inline constexpr detail::outcome fails_quietly{.fails = detail::failure_way::quiet};
inline constexpr detail::outcome fails_by_handler{.fails = detail::failure_way::handler};
inline constexpr detail::outcome fails_by_jump{.fails = detail::failure_way::jump};
inline constexpr detail::outcome handles_errors{.handles_errors = true};
inline constexpr detail::outcome never_returns{.returns = false, .handles_errors = true};
template <class T>
constexpr detail::outcome fails_with(T failure) {
  return cannot_fail.fails_with(failure);
}
constexpr detail::outcome returns(detail::shape what) { return {.result = what}; }

}  // namespace compart::words
#pragma GCC visibility pop
