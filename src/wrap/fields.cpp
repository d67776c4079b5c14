// What one field of a struct is.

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
  if (!length || length->factor || !record.fields[length->index].type.is_integer() || !is_plain_data(element))
    return std::nullopt;
  const std::string& size = record.fields[length->index].name;
  return description{
      fmt::format("in(length_at({})){}", size,
                  element.record != nullptr ? ".of(" + declare_struct(work, *element.record) + ")" : ""),
      "the library only reads it, and its length is " + size + "."};
}

}  // namespace

description callers_field(drafting& work, const c_record& record, std::size_t index, only_read reads) {
  const c_variable& field = record.fields[index];
  const name_words words{field.name};
  if (!holds_pointer(field.type)) return {"value"};
  if (!field.type.is_pointer())
    throw question{
        "what do the pointers inside it lead to? List each as ((label, field.member), description)."};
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

bool holds_cursor(const c_record& record) {
  for (std::size_t index = 0; index < record.fields.size(); ++index) {
    if (cursor(record, index)) return true;
  }
  return false;
}

}  // namespace compart::wrap
