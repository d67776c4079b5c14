#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace compart {
class arguments;
struct handle_notes;
}  // namespace compart

#pragma GCC visibility push(hidden)
namespace compart::detail {

// As arch::word. The vocabulary compiles for any CPU.
using word = std::uint64_t;

struct record;
struct signature;
class twin_set;

// The raw bytes of a result. A scalar is extended to the first word.
struct result_words {
  word first, second;
};

inline constexpr std::uint8_t no_sibling = 0xFF;

// A number of elements. Siblings are the other parameters of a function, or the other fields of a struct.
struct amount {
  enum class source : std::uint8_t { unset, fixed, sibling, product, result, computed, by_first, terminator };

  source from = source::unset;
  std::uint8_t first = no_sibling, second = no_sibling;
  std::uint32_t count = 0;
  std::size_t (*compute)(const arguments&) = nullptr;

  [[nodiscard]] constexpr bool is_set() const { return from != source::unset; }
};

// Which way the contents of a buffer go: into the callee, or out of it.
enum class flow : std::uint8_t { none, in, out, both };
constexpr bool flows_in(flow way) { return way == flow::in || way == flow::both; }
constexpr bool flows_out(flow way) { return way == flow::out || way == flow::both; }
constexpr bool flows_meet(flow a, flow b) {
  return (flows_in(a) && flows_in(b)) || (flows_out(a) && flows_out(b));
}

enum class kind : std::uint8_t {
  value,
  descriptor,
  opaque,
  user_data,
  file,
  buffer,
  text,
  path,
  format,
  format_arguments,
  typed_arguments,
  record,
  handle,
  callback,
  allocation,
  deallocation,
  jump_buffer,
};
constexpr bool is_text(kind is) { return is == kind::text || is == kind::path || is == kind::format; }

enum class role : std::uint8_t { none, creates, uses, resets, destroys };
enum class lifetime : std::uint8_t { call, forever, handle, callers };
enum class cursor : std::uint8_t { none, advancing, positioned };
enum class indirection : std::uint8_t { none, array, through, yields };

// What one parameter, field or result means. The member functions are the vocabulary's modifiers.
struct shape {
  kind is = kind::value;
  flow way = flow::none;
  role part = role::none;
  lifetime lasts = lifetime::call;
  cursor moves = cursor::none;
  indirection behind = indirection::none;
  flow streams = flow::none;
  bool is_kept = false, holds_text = false, can_survive = false, has_record = false, may_pin = false;
  bool stays_in_place = false, holds_own_type = false, has_notes = false, only_reads_file = false;
  bool is_supplied = false, must_be_passed = false, is_conditional = false, may_hand_over = false;
  bool may_be_file = false, names_descriptor = false, mixes_handle_and_data = false, is_given_away = false;
  bool is_transferable = false, can_move = false, skips_hook = false, is_uninitialised = false;
  bool frees_handed_over = false, shares_grants = false, outlives_failure = false, may_exist = false;
  bool is_synced = false, ends_at_reset = false, ends_at_next = false, is_fixed = false, is_merged = false;
  bool notes_first = false, is_checked = false;
  std::uint8_t position = no_sibling, finished = no_sibling, origin = no_sibling, whole = no_sibling,
               file_mode = no_sibling, keys[2] = {no_sibling, no_sibling};
  std::uint8_t alignment = 1;
  int survives_on = 0, sentinel = 0;
  amount length{}, used_length{}, array_length{};
  const record* layout = nullptr;
  const signature* called = nullptr;
  int (*decides)(const arguments&) = nullptr;  // for may_pin or may_hand_over
  bool (*tests)(const arguments&) =
      nullptr;  // for is_conditional, may_be_file, frees_handed_over or ends_at_reset
  void (*take_notes)(const arguments&, handle_notes&) = nullptr;
  const char* (*finds_untruth)(const arguments&) = nullptr;
  bool (*may_change)(const arguments&, std::string_view function) = nullptr;
  word (*equivalent)() = nullptr;
  const char* suffixes = nullptr;
  bool (*only_streams)(const arguments&) = nullptr;
  twin_set* (*makes_twins)() = nullptr;
  result_words (*calls_method)(const void* entry, const word* arguments) = nullptr;
  const void* (*other_handle)(const arguments&) = nullptr;
  const signature* (*chooses_case)(const arguments&) = nullptr;

  [[nodiscard]] bool survives(word result) const {
    return can_survive && static_cast<int>(result) == survives_on;
  }

  [[nodiscard]] bool is_borrowed_handle() const {
    return is == kind::handle && part == role::uses && lasts == lifetime::handle;
  }

  [[nodiscard]] bool is_sentinel(word pointer) const {
    return pointer == static_cast<word>(sentinel) && sentinel != 0;
  }

  template <class T>
  [[nodiscard]] constexpr shape with(T shape::*member, T value) const {
    shape changed = *this;
    changed.*member = value;
    return changed;
  }

  [[nodiscard]] constexpr shape operator()(amount elements) const { return with(&shape::length, elements); }
  [[nodiscard]] constexpr shape operator()(const record& type) const {
    return of(type).with(&shape::is, kind::record);
  }
  [[nodiscard]] constexpr shape of(const record& type) const {
    return with(&shape::layout, &type).with(&shape::has_record, true);
  }
  [[nodiscard]] constexpr shape used(amount elements) const { return with(&shape::used_length, elements); }
  [[nodiscard]] constexpr shape text() const { return with(&shape::holds_text, true); }
  [[nodiscard]] constexpr shape advancing() const { return with(&shape::moves, cursor::advancing); }
  [[nodiscard]] constexpr shape from_position(std::uint8_t sibling) const {
    return with(&shape::moves, cursor::positioned).with(&shape::position, sibling);
  }
  [[nodiscard]] constexpr shape streaming(const shape& direction) const {
    return with(&shape::streams, direction.way);
  }
  [[nodiscard]] constexpr shape kept() const { return with(&shape::is_kept, true); }
  [[nodiscard]] constexpr shape kept_for(std::uint8_t key, std::uint8_t second_key = no_sibling) const {
    shape changed = kept();
    changed.keys[0] = key;
    changed.keys[1] = second_key;
    return changed;
  }
  [[nodiscard]] constexpr shape or_sentinel(int value) const { return with(&shape::sentinel, value); }
  [[nodiscard]] constexpr shape kept_until(std::uint8_t field) const {
    return kept().with(&shape::finished, field);
  }
  [[nodiscard]] constexpr shape copy_of(std::uint8_t sibling) const { return with(&shape::origin, sibling); }
  [[nodiscard]] constexpr shape part_of(std::uint8_t sibling) const { return with(&shape::whole, sibling); }
  [[nodiscard]] constexpr shape within(std::uint8_t sibling) const {
    return part_of(sibling).with(&shape::shares_grants, true);
  }
  [[nodiscard]] constexpr shape even_on_failure() const { return with(&shape::outlives_failure, true); }
  [[nodiscard]] constexpr shape or_resets() const { return with(&shape::may_exist, true); }
  [[nodiscard]] constexpr shape filled_in() const { return with(&shape::way, flow::out); }
  [[nodiscard]] constexpr shape same_alignment(std::uint8_t bytes) const {
    return with(&shape::alignment, bytes);
  }
  [[nodiscard]] constexpr shape only_streaming_if(bool (*test)(const arguments&)) const {
    return with(&shape::only_streams, test);
  }
  [[nodiscard]] constexpr shape fixed() const { return with(&shape::is_fixed, true); }
  [[nodiscard]] constexpr shape fixed_unless(bool (*test)(const arguments&, std::string_view)) const {
    return fixed().with(&shape::may_change, test);
  }
  [[nodiscard]] constexpr shape checked_by(const char* (*check)(const arguments&)) const {
    return with(&shape::finds_untruth, check).with(&shape::is_checked, true);
  }
  [[nodiscard]] constexpr shape merged() const { return with(&shape::is_merged, true); }
  [[nodiscard]] constexpr shape until_next() const { return with(&shape::ends_at_next, true); }
  [[nodiscard]] constexpr shape until_reset() const { return with(&shape::ends_at_reset, true); }
  [[nodiscard]] constexpr shape until_reset_if(bool (*test)(const arguments&)) const {
    return until_reset().with(&shape::tests, test);
  }
  [[nodiscard]] constexpr shape along_with(const void* (*find)(const arguments&)) const {
    return with(&shape::other_handle, find);
  }
  [[nodiscard]] constexpr shape for_reading() const { return with(&shape::only_reads_file, true); }
  [[nodiscard]] constexpr shape with_suffixes(const char* list) const { return with(&shape::suffixes, list); }
  [[nodiscard]] constexpr shape opened_as(std::uint8_t sibling) const {
    return with(&shape::file_mode, sibling);
  }
  [[nodiscard]] constexpr shape in_place() const { return with(&shape::stays_in_place, true); }
  [[nodiscard]] constexpr shape of_own_type() const { return with(&shape::holds_own_type, true); }
  [[nodiscard]] constexpr shape noting(void (*take)(const arguments&, handle_notes&)) const {
    return with(&shape::take_notes, take).with(&shape::has_notes, true);
  }
  [[nodiscard]] constexpr shape noting_first(void (*take)(const arguments&, handle_notes&)) const {
    return with(&shape::take_notes, take).with(&shape::notes_first, true);
  }
  [[nodiscard]] constexpr shape unless_result(int result) const {
    return with(&shape::can_survive, true).with(&shape::survives_on, result);
  }
  [[nodiscard]] constexpr shape pins_buffers_if(int (*test)(const arguments&)) const {
    return with(&shape::decides, test).with(&shape::may_pin, true);
  }
  [[nodiscard]] constexpr shape hands_over_if(int (*test)(const arguments&)) const {
    return with(&shape::decides, test).with(&shape::may_hand_over, true);
  }
  [[nodiscard]] constexpr shape may_free() const { return with(&shape::frees_handed_over, true); }
  [[nodiscard]] constexpr shape may_free_if(bool (*test)(const arguments&)) const {
    return may_free().with(&shape::tests, test);
  }
  [[nodiscard]] constexpr shape only_if(bool (*test)(const arguments&)) const {
    return with(&shape::tests, test).with(&shape::is_conditional, true);
  }
  [[nodiscard]] constexpr shape file_if(bool (*test)(const arguments&)) const {
    return with(&shape::tests, test).with(&shape::may_be_file, true);
  }
  [[nodiscard]] constexpr shape naming_descriptor() const { return with(&shape::names_descriptor, true); }
  [[nodiscard]] constexpr shape even_if_null() const { return with(&shape::is_supplied, true); }
  [[nodiscard]] constexpr shape or_handle() const { return with(&shape::mixes_handle_and_data, true); }
  [[nodiscard]] constexpr shape becomes_user_data() const { return or_handle(); }
  [[nodiscard]] constexpr shape given_away() const { return with(&shape::is_given_away, true); }
  [[nodiscard]] constexpr shape transferable() const {
    return given_away().with(&shape::is_transferable, true);
  }
  [[nodiscard]] constexpr shape may_move() const { return with(&shape::can_move, true); }
  [[nodiscard]] constexpr shape without_hook() const { return with(&shape::skips_hook, true); }
  [[nodiscard]] constexpr shape uninitialised() const { return with(&shape::is_uninitialised, true); }
  [[nodiscard]] constexpr shape as_passed() const { return with(&shape::must_be_passed, true); }
  template <auto Function>
  [[nodiscard]] constexpr shape like() const {
    return with(
        &shape::equivalent, +[] { return reinterpret_cast<word>(Function); });
  }
};

}  // namespace compart::detail
#pragma GCC visibility pop
