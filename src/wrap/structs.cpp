// The declarations of structs and handles.

#include <compart/describe/signature.hpp>

#include "rules.hpp"

namespace compart::wrap {
namespace {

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
    throw question{
        fmt::format("the fields of {} cannot be listed by rule, as those of a union or bit fields cannot. "
                    "Write its COMPART_STRUCT by hand.",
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

bool is_plain_data(const c_type& type) {
  if (type.record == nullptr) return type.is_void() || type.is_number();
  return type.record->is_complete && !holds_pointer(type);
}

bool holds_callback(const c_record& record) {
  return std::ranges::any_of(record.fields,
                             [](const c_variable& each) { return each.type.points_to(sort::function); });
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
