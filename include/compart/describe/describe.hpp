#pragma once

#include <initializer_list>

#include <compart/describe/c_types.hpp>
#include <compart/describe/outline.hpp>
#include <compart/describe/signature.hpp>

// Joins what a wrapper says with the types in the library's header.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Each has a message in mistakes.hpp.
enum class mistake : std::uint8_t {
  none,
  wrong_count,
  pointer_undescribed,
  not_a_pointer,
  not_a_pointer_to_pointer,
  struct_by_value,
  length_missing,
  struct_undescribed,
  wrong_struct,
  writes_to_const,
  bad_sibling,
  length_undescribed,
  callback_mismatch,
  result_undescribed,
  result_lifetime_missing,
  format_misplaced,
  no_handle,
  field_missing,
  pointer_missing,
  too_large,
  setting_takes_pointer,
  two_conditions,
};

struct verdict {
  static constexpr int result = -1, whole = -2;

  mistake found = mistake::none;
  int position = whole;
};

consteval mistake check_buffer(const field& item) {
  using enum type_facts::category;
  const shape& means = item.means;
  if (item.element.is == pointer && !means.has_record) return mistake::pointer_undescribed;
  if (item.element.is == incomplete || (item.element.is == aggregate && !item.element.is_numbers &&
                                        !means.has_record && !means.holds_own_type)) {
    return mistake::struct_undescribed;
  }
  if (means.length.from == amount::source::terminator && !means.has_record) return mistake::length_missing;
  if (means.has_record && means.layout->fields.pointers != 0 && means.way != flow::in && !means.is_synced)
    return mistake::wrong_struct;
  return !means.length.is_set() && item.element.size <= 1 ? mistake::length_missing : mistake::none;
}

consteval mistake check_type(const field& item, const type_chain& chain) {
  using enum type_facts::category;
  const shape& means = item.means;
  if ((means.may_pin && means.may_hand_over) ||
      (means.is_conditional && (means.may_be_file || means.frees_handed_over)))
    return mistake::two_conditions;
  if (means.is == kind::value || means.is == kind::descriptor) {
    if (item.type.is == pointer) return mistake::pointer_undescribed;
    return item.type.is == aggregate && !means.has_record && item.name == nullptr ? mistake::struct_by_value
                                                                                  : mistake::none;
  }
  if (item.type.is != pointer) return mistake::not_a_pointer;
  if (means.behind != indirection::none && chain.links[1].is != pointer) {
    return mistake::not_a_pointer_to_pointer;
  }
  if ((means.is == kind::callback) != (item.element.is == function)) return mistake::callback_mismatch;
  if (means.is == kind::buffer || means.is == kind::record) {
    if (flows_out(means.way) && item.element.is_const && !means.is_synced) return mistake::writes_to_const;
  }
  if (means.has_record && !means.layout->library_owned && means.layout->size != item.element.size &&
      item.element.is != nothing) {
    return mistake::wrong_struct;
  }
  return means.is == kind::buffer ? check_buffer(item) : mistake::none;
}

consteval field make_field(const char* name, std::size_t offset, std::size_t index, const type_chain& chain,
                           shape means) {
  // Whoever is handed such memory reads what the library has written there.
  if ((means.lasts == lifetime::callers || means.lasts == lifetime::forever) && means.way == flow::out &&
      !means.is_uninitialised)
    means.way = flow::in;
  type_facts element = chain.links[means.behind == indirection::none ? 1 : 2];
  if (element.is == type_facts::category::nothing && means.has_record && means.is == kind::buffer)
    element.size = static_cast<std::uint32_t>(means.layout->size);
  return {name,
          static_cast<std::uint16_t>(offset),
          static_cast<std::uint8_t>(index),
          false,
          false,
          chain.links[0],
          element,
          means};
}

// The fields of a struct, or the parameters of a function.
template <std::size_t Count>
struct described {
  field items[Count == 0 ? 1 : Count];
  word pointers = 0;
  verdict checked;
  std::uint8_t count = Count;
  bool has_gap = false;  // that could hold a pointer

  [[nodiscard]] constexpr field_list list() const {
    field_list made{items, count, pointers};
    for (std::size_t index = 0; index < std::min<std::size_t>(count, most_fields); ++index) {
      if (items[index].means.is == kind::opaque || items[index].means.is == kind::descriptor)
        made.foreign |= word{1} << index;
      const shape& means = items[index].means;
      if (means.streams != flow::none || means.moves != cursor::none) made.streaming |= word{1} << index;
      if (means.moves != cursor::none && means.length.first < most_fields)
        made.streaming |= word{1} << means.length.first;
      if (means.is_fixed) made.fixed |= word{1} << index;
      if (means.is == kind::buffer && means.length.from == amount::source::computed &&
          means.lasts == lifetime::call && !means.is_synced && means.moves == cursor::none)
        made.computed |= word{1} << index;
    }
    return made;
  }
};

consteval bool names_number(const field* items, std::size_t count, std::uint8_t sibling) {
  if (sibling == no_sibling) return true;
  if (sibling >= count) return false;
  const field& item = items[sibling];
  return (item.means.is == kind::buffer ? item.element : item.type).is == type_facts::category::integer;
}

consteval verdict check_siblings(const shape& means, int position, const field* items,
                                 const type_chain* chains, std::size_t count) {
  const verdict bad_sibling{mistake::bad_sibling, position};
  for (const std::uint8_t sibling : {means.length.first, means.length.second, means.used_length.first,
                                     means.used_length.second, means.array_length.first, means.position}) {
    if (names_number(items, count, sibling)) continue;
    const bool is_hidden_number = sibling < count && items[sibling].means.is == kind::opaque &&
                                  chains[sibling].links[1].is == type_facts::category::integer;
    return is_hidden_number ? verdict{mistake::length_undescribed, sibling} : bad_sibling;
  }
  bool bad_origin = false;
  for (const std::uint8_t sibling : {means.origin, means.whole}) {
    bad_origin |= sibling != no_sibling && (sibling >= count || items[sibling].means.is != kind::handle);
  }
  bad_origin |= means.file_mode != no_sibling &&
                (means.file_mode >= count || items[means.file_mode].means.is != kind::text);
  for (const std::uint8_t key : means.keys) {
    bad_origin |=
        key != no_sibling && (key >= count || (items[key].type.is != type_facts::category::integer &&
                                               items[key].means.is != kind::text && key != position));
  }
  const bool bad_cursor = means.moves != cursor::none && means.length.from != amount::source::sibling;
  return bad_origin || bad_cursor ? bad_sibling : verdict{};
}

consteval verdict check_fields(const field* items, const type_chain* chains, std::size_t count,
                               word& pointers) {
  for (std::size_t index = 0; index < count; ++index) {
    const field& item = items[index];
    mistake found = check_type(item, chains[index]);
    const bool follows_format = index != 0 && items[index - 1].means.is == kind::format;
    if ((item.means.is == kind::format_arguments) != follows_format ||
        (item.means.is == kind::format && index + 2 != count) ||
        (item.means.is == kind::typed_arguments && index + 1 != count)) {
      found = mistake::format_misplaced;
    }
    if (found != mistake::none) return {found, static_cast<int>(index)};
    if (item.type.is == type_facts::category::pointer &&
        (item.means.is != kind::opaque || item.means.behind != indirection::none))
      pointers |= word{1} << index;
  }
  // Last, so that a length's own mistake is not blamed on its buffer.
  for (std::size_t index = 0; index < count; ++index) {
    if (const verdict checked =
            check_siblings(items[index].means, static_cast<int>(index), items, chains, count);
        checked.found != mistake::none)
      return checked;
  }
  return {};
}

// The result's chain follows those of the parameters.
consteval verdict check_function(const field* items, const type_chain* chains, std::size_t count,
                                 const field& result, bool is_callback) {
  bool has_handle = result.means.is == kind::handle;
  int kept = verdict::whole;
  for (std::size_t index = 0; index < count; ++index) {
    if (items[index].type.is == type_facts::category::aggregate || items[index].type.size > sizeof(word)) {
      return {mistake::struct_by_value, static_cast<int>(index)};
    }
    const shape& means = items[index].means;
    // The gate keeps a snapshot of each struct that it lends.
    if (!is_callback && means.has_record && means.is != kind::buffer && !means.layout->library_owned &&
        means.layout->size > largest_record && !means.is_synced) {
      return {mistake::too_large, static_cast<int>(index)};
    }
    has_handle |= means.is == kind::handle;
    if (means.is_kept) kept = static_cast<int>(index);
  }
  if (kept != verdict::whole && !has_handle && !is_callback) return {mistake::no_handle, kept};
  mistake found = check_type(result, chains[count]);
  if (found == mistake::pointer_undescribed) found = mistake::result_undescribed;
  if (const verdict lengths = check_siblings(result.means, verdict::result, items, chains, count);
      found == mistake::none && lengths.found != mistake::none)
    return lengths;
  if (result.type.size >
      (result.type.is == type_facts::category::aggregate ? sizeof(result_words) : sizeof(word))) {
    found = mistake::struct_by_value;
  }
  const bool is_memory = result.means.is == kind::buffer || is_text(result.means.is);
  if (found == mistake::none && is_memory && !is_callback && result.means.lasts == lifetime::call &&
      !result.means.is_synced) {
    found = mistake::result_lifetime_missing;
  }
  return {found, verdict::result};
}

// Without its optional length, nobody would know how much of a copy to bring back.
consteval void supply_lengths(field* items, std::size_t count) {
  for (std::size_t index = 0; index < count; ++index) {
    const std::uint8_t length = items[index].means.used_length.first;
    if (length != no_sibling && length != items[index].means.length.first &&
        items[length].means.is == kind::buffer)
      items[length].means.is_supplied = true;
  }
}

template <class Function, bool IsCase>
consteval auto invoker_of() {
  if constexpr (IsCase) {
    return &Function::invoke_variadic;
  } else {
    return &Function::invoke;
  }
}

// `chains` ends with the result's. The first of `shapes` is a placeholder, since an array cannot be empty.
template <std::size_t Count>
consteval described<Count - 1> describe_parameters(const type_chain* chains, std::size_t arity,
                                                   const shape (&shapes)[Count], const outcome& ending,
                                                   bool is_callback) {
  described<Count - 1> parameters{};
  if (arity != Count - 1) return {{}, 0, {mistake::wrong_count}};
  if (arity > most_parameters) return {{}, 0, {mistake::too_large}};
  for (std::size_t index = 0; index < arity; ++index) {
    parameters.items[index] =
        make_field(nullptr, index * sizeof(word), index, chains[index], shapes[index + 1]);
  }
  parameters.checked = check_fields(parameters.items, chains, arity, parameters.pointers);
  if (parameters.checked.found == mistake::none && ending.sets != setting_scope::none &&
      (parameters.list().pointers | parameters.list().foreign) != 0)
    parameters.checked = {mistake::setting_takes_pointer};
  if (parameters.checked.found == mistake::none) {
    supply_lengths(parameters.items, arity);
    const field result = make_field(nullptr, 0, no_sibling, chains[arity], ending.result);
    parameters.checked = check_function(parameters.items, chains, arity, result, is_callback);
  }
  return parameters;
}

template <class Function, bool IsCase = false>
consteval signature make_signature(const char* name, field_list parameters, const outcome& ending) {
  using function = c_function<Function>;
  const field result = make_field(nullptr, 0, no_sibling, function::chains[function::arity], ending.result);
  bool may_create = result.means.part == role::creates;
  for (std::size_t index = 0; index < parameters.count; ++index)
    may_create |= parameters.items[index].means.part == role::creates;
  return {name,
          parameters,
          result,
          ending.fails,
          ending.sets,
          ending.returns,
          ending.handles_errors,
          ending.ignores_poison,
          may_need_no_copy(parameters, result) && !ending.has_equivalent,
          may_create,
          function::is_variadic,
          ending.failure,
          ending.lowest_error,
          ending.explain,
          ending.is_error,
          ending.equivalent,
          invoker_of<function, IsCase>()};
}

}  // namespace compart::detail
#pragma GCC visibility pop
