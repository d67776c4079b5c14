// Structs and their fields.

#include <compart/describe/shape.hpp>

#include "lengths.hpp"
#include "rules.hpp"

namespace compart::wrap {
namespace {

bool is_bytes(const c_variable& field) { return field.type.is_pointer() && field.type.target->is_byte(); }

const c_variable* integer_named(const c_record& record, word_list names) {
  const auto found = std::ranges::find_if(record.fields, [&](const c_variable& each) {
    return each.type.is_integer() && is_among(each.name, names);
  });
  return found != record.fields.end() ? &*found : nullptr;
}

// A buffer that the library moves through, by the pointer or by a position beside it.
std::optional<description> cursor(const c_record& record, std::size_t index) {
  const c_variable& field = record.fields[index];
  const name_words words{field.name};
  const bool is_input = is_bytes(field) && (field.type.target->is_const || words.has("in input src"));
  if (!is_input && !(is_bytes(field) && words.has("out output dst dest"))) return std::nullopt;
  const c_variable* position = integer_named(record, "pos position");
  if (!words.has("next") && (position == nullptr || std::ranges::count_if(record.fields, is_bytes) != 1))
    return std::nullopt;
  const auto length = length_of(record.fields, index);
  if (!length || !record.fields[length->index].type.is_integer()) return std::nullopt;
  const std::string& size = record.fields[length->index].name;
  const std::string buffer = fmt::format("{}(length_at({}))", is_input ? "in" : "out", size);
  if (words.has("next"))
    return description{buffer + ".advancing()", "the library moves it forward and lowers " + size + "."};
  return description{
      fmt::format("{}.from_position({})", buffer, position->name),
      fmt::format("its length is {}, and the library moves {} through it.", size, position->name)};
}

std::optional<description> input_field(drafting& work, const c_record& record, std::size_t index,
                                       only_read reads) {
  const c_variable& field = record.fields[index];
  const c_type& element = *field.type.target;
  if (reads == only_read::nothing || (reads == only_read::what_is_const && !element.is_const) ||
      work.handles.of(field.type) != nullptr)
    return std::nullopt;
  // Standard C has no such field, so callers leave it unset.
  if (field.name.ends_with("tm_zone")) return description{"opaque", "the library does not follow it."};
  const auto length = length_of(record.fields, index);
  if (element.is_char) {
    if (length)
      throw question{
          fmt::format("does it end in a zero, or is {} its length?", length->label(record.fields))};
    refuse_special_string(field.type);
    if (name_words{field.name}.has("buf buffer bytes data")) return std::nullopt;
    return description{"c_string", "it ends in a zero, or is null."};
  }
  const bool is_plain_struct =
      element.record != nullptr && element.record->is_complete && !holds_pointer(element);
  if (!length || length->factor || !record.fields[length->index].type.is_integer() ||
      !(element.is_void() || element.is_number() || is_plain_struct))
    return std::nullopt;
  const std::string& size = record.fields[length->index].name;
  return description{fmt::format("in(length_at({})){}", size,
                                 is_plain_struct ? ".of(" + declare_struct(work, *element.record) + ")" : ""),
                     "the library only reads it, and its length is " + size + "."};
}

description callers_field(drafting& work, const c_record& record, std::size_t index, only_read reads) {
  const c_variable& field = record.fields[index];
  const name_words words{field.name};
  if (!holds_pointer(field.type)) return {"value"};
  if (!field.type.is_pointer()) throw question{"a pointer inside a field cannot be described."};
  if (field.type.points_to(sort::function)) return describe_callback(work, record.fields, index, &record);
  if (work.handles.of(field.type) == nullptr && (is_private(field) || words.has("reserved")))
    return {"opaque", "only the library follows it."};
  const bool is_handle = std::ranges::any_of(record.fields, is_private);
  // A handle's own struct comes anew with each call.
  if (field.type.points_to(sort::nothing) && is_named_as_user_data(field) && holds_callback(record))
    return {is_handle ? "user_data" : "user_data.kept()", "the library only hands it back."};
  if (const auto moving = cursor(record, index)) return *moving;
  if (is_handle && field.type.target->is_char && words.has("msg message"))
    return {"constant(c_string)", "the library sets it to a string that never changes."};
  if (is_handle && field.type.points_to(sort::record) && field.type.target->is_const &&
      holds_callback(*field.type.target->record))
    return {"in(" + declare_struct(work, *field.type.target->record) + ")", "one struct of hooks."};
  if (const auto input = input_field(work, record, index, reads)) return *input;
  throw question{"what does it point to, and who sets it?"};
}

description librarys_field(const c_record& record, std::size_t index) {
  const c_variable& field = record.fields[index];
  if (!holds_pointer(field.type)) return {"value"};
  if (is_private(field)) return {"opaque", "only the library follows it."};
  const c_variable* left = integer_named(record, "avail available have left remaining");
  if (!is_bytes(field) || !name_words{field.name}.has("next") || left == nullptr)
    throw question{"does the application follow it, and how far?"};
  return {fmt::format("borrowed(in(length_at({})))", left->name),
          left->name + " bytes that the application may read."};
}

// A field hides the word that has its name.
std::string unhidden(const std::string& text, const c_record& record) {
  std::string result;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t end = std::min(text.find_first_of("().", at), text.size());
    const std::string word = text.substr(at, end - at);
    const bool is_argument = at != 0 && text[end] == ')' && word != "c_string";
    const bool is_word = !is_argument && (at == 0 || text[at - 1] != '.');
    if (is_word && std::ranges::count(record.fields, word, &c_variable::name) != 0)
      result += "compart::words::";
    result += text.substr(at, end + 1 - at);
    at = end + 1;
  }
  return result;
}

template <class Rule>
description_list describe_fields(const c_record& record, Rule rule) {
  const auto is_reserved = [](const c_variable& each) {
    return is_among(each.name, "described described_type");
  };
  if (!record.is_regular || record.spelling.empty() || std::ranges::any_of(record.fields, is_reserved)) {
    throw question{fmt::format("the fields of {} cannot be listed, as those of a union or bit fields cannot.",
                               record.name.empty() ? "its struct" : record.name)};
  }
  if (record.fields.size() > detail::most_fields || record.size > detail::largest_record) {
    throw question{fmt::format("{} has {} fields in {} bytes, and the limits are {} and {}.", record.name,
                               record.fields.size(), record.size, detail::most_fields,
                               detail::largest_record)};
  }
  description_list list;
  for (std::size_t index = 0; index < record.fields.size(); ++index) {
    const std::string& name = record.fields[index].name;
    list.text += fmt::format("\n  ({}, {})", name,
                             unhidden(list.answer_of(name, [&] { return rule(index); }), record));
  }
  if (!list.questions.empty()) throw question{fmt::format("in {}, {}", record.name, list.questions.front())};
  return list;
}

}  // namespace

bool holds_pointer(const c_type& type) {
  if (type.is == sort::array) return holds_pointer(*type.target);
  if (type.record == nullptr) return type.is_pointer();
  return std::ranges::any_of(type.record->fields,
                             [](const c_variable& each) { return holds_pointer(each.type); });
}

bool holds_callback(const c_record& record) {
  return std::ranges::any_of(record.fields,
                             [](const c_variable& each) { return each.type.points_to(sort::function); });
}

bool holds_cursor(const c_record& record) {
  for (std::size_t index = 0; index < record.fields.size(); ++index) {
    if (cursor(record, index)) return true;
  }
  return false;
}

std::string declare_struct(drafting& work, const c_record& record, only_read reads) {
  if (!work.structs_under_way.insert(&record).second)
    throw question{fmt::format("{} cannot be described in terms of itself.", record.name)};
  const std::size_t declared = work.types.all().size();
  try {
    const auto fields =
        describe_fields(record, [&](std::size_t index) { return callers_field(work, record, index, reads); });
    work.structs_under_way.erase(&record);
    return work.types.declare({"COMPART_STRUCT", "", record.spelling, fields}, record.name, "struct");
  } catch (const question&) {
    work.structs_under_way.erase(&record);
    work.types.keep_first(declared);
    throw;
  }
}

std::optional<std::string> declare_state(drafting& work, const c_type& type) {
  const c_record& record = *type.record;
  const bool can_be_listed = record.is_regular && record.size <= detail::largest_record &&
                             record.fields.size() <= detail::most_fields;
  const auto is_flexible = [](const c_variable& each) { return each.type.size == 0; };
  if (can_be_listed || holds_pointer(type) || record.spelling.empty() || record.fields.empty() ||
      record.size > UINT16_MAX || std::ranges::any_of(record.fields, is_flexible))
    return std::nullopt;
  if (record.alignment > alignof(std::max_align_t))
    throw question{fmt::format("does the library count on its alignment of {}? A copy may have less.",
                               record.alignment)};
  drafted_type state{"COMPART_STATE", "", record.spelling};
  state.described.guesses.push_back(record.name + ": it hides no pointer, so its bytes can be copied.");
  return work.types.declare(std::move(state), record.name, "state");
}

std::string declare_handle(drafting& work, const handle_type& handle) {
  if (handle.is_callers) return declare_struct(work, *handle.record);
  drafted_type type{"COMPART_HANDLE", "", handle.spelling};
  if (handle.record != nullptr && handle.record->is_complete) {
    type.macro = "COMPART_HANDLE_WITH_FIELDS";
    type.described = describe_fields(
        *handle.record, [&](std::size_t index) { return librarys_field(*handle.record, index); });
  }
  type.described.guesses.insert(type.described.guesses.begin(),
                                handle.name + ": only the library allocates it.");
  return work.types.declare(std::move(type), handle.name, "handle");
}

}  // namespace compart::wrap
