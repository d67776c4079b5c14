// Pointers to pointers: cursors, arrays, and places where the library stores a pointer.

#include "lengths.hpp"
#include "rules.hpp"

namespace compart::wrap {
namespace {

bool is_written_as_array(const c_variable& parameter) { return parameter.type.spelling.ends_with(']'); }

// As iconv has them. The length goes down as the pointer goes up, so it is named for what is left.
std::optional<description> moving_buffer(const call& of, std::size_t index) {
  const c_variables& all = of.parameters();
  const c_type& pointee = *all[index].type.target;
  const name_words words{all[index].name};
  const bool is_output = words.has("out output dst dest");
  if (of.is_callback || pointee.is_const || !pointee.target->is_byte() ||
      (is_output ? pointee.target->is_const : !words.has("in input src source")))
    return std::nullopt;
  const auto is_rest = [&](const c_variable& each) {
    const std::string name = name_words{each.name}.joined();
    return each.type.points_to(sort::integer) && each.type.target->size > 1 && !each.type.target->is_const &&
           says(name, "avail|left|remain") && says(name, "out|dst|dest") == is_output;
  };
  if (std::ranges::count_if(all, is_rest) != 1) return std::nullopt;
  const auto rest = std::ranges::find_if(all, is_rest);
  return description{
      fmt::format("through({}(length_at({})).advancing())", is_output ? "out" : "in", rest - all.begin()),
      "the call moves it forward and lowers " + rest->name + "."};
}

bool says_caller_frees(const call& of, std::size_t index) {
  return says(of.parameters()[index].comment, "an allocated|newly allocated|must be freed|should be freed");
}

// Memory that is not const may be the caller's to free, so it takes more to say that it is lent.
bool is_lent(const call& of, std::size_t index) {
  if (of.handles_taken() == 0 || says(of.function.comment, "free|allocat|releas")) return false;
  if (of.parameters()[index].type.target->target->is_const) return true;
  const c_type& first = of.parameters()[0].type;
  return of.name.has("get") && of.work.handles.of(first) != nullptr && first.target->is_const;
}

// The parameter in which the call stores how much lies behind the pointer that it stores in this one.
std::optional<std::size_t> length_of_yield(const call& of, std::size_t index) {
  const c_type& place = of.parameters()[index].type;
  if (of.is_callback || !place.points_to(sort::pointer) || place.target->is_const ||
      of.work.handles.behind(place) != nullptr || !(says_caller_frees(of, index) || is_lent(of, index)))
    return std::nullopt;
  // A string's readers may count on a zero after that length.
  const c_type& element = *place.target->target;
  if (element.is_char || !is_plain_data(element)) return std::nullopt;
  c_variables all = of.parameters();
  all[index].type = *place.target;
  try {
    const auto length = length_of(all, index);
    if (length && all[length->index].type.is_pointer()) return length->index;
  } catch (const question&) {
    return std::nullopt;
  }
  return std::nullopt;
}

std::optional<description> yielded_buffer(const call& of, std::size_t index) {
  const auto length = length_of_yield(of, index);
  if (!length) return std::nullopt;
  const c_record* record = of.parameters()[index].type.target->target->record;
  const bool is_owned = says_caller_frees(of, index);
  return description{fmt::format("yields({}(in(length_at({})){}))", is_owned ? "owned" : "borrowed", *length,
                                 record != nullptr ? ".of(" + declare_struct(of.work, *record) + ")" : ""),
                     fmt::format("a place for memory that {}. Its length is {}.",
                                 is_owned ? "the caller frees" : "lasts as long as the handle",
                                 label_of(of.parameters(), *length))};
}

// One that could say how many there are.
bool has_spare_count(const call& of) {
  for (std::size_t index = 0; index < of.parameters().size(); ++index) {
    const c_variable& each = of.parameters()[index];
    if ((looks_like_length(each) && !measures_yield(of, index)) ||
        (each.type.is_integer() && (each.name.empty() || each.name == "argc")))
      return true;
  }
  return false;
}

std::optional<description> yielded_single(const call& of, std::size_t index) {
  const c_type& pointee = *of.parameters()[index].type.target;
  const bool is_getter = of.has_handle() && of.name.has("get");
  if (pointee.target->is_char && !pointee.target->is_const && says_caller_frees(of, index))
    return description{"yields(owned(c_string))",
                       "a place for a string that the caller frees, by the comment."};
  if (pointee.is_string() ? is_getter || of.creates_handle() : pointee.target->is_char && is_lent(of, index))
    return description{"yields(borrowed(c_string))",
                       "a place for a string that lasts as long as the handle."};
  if (!is_getter || !pointee.points_to(sort::record) || holds_pointer(*pointee.target)) return std::nullopt;
  return description{
      fmt::format("yields(borrowed(in({})))", declare_struct(of.work, *pointee.target->record)),
      "a place for the address of one struct, which lasts as long as the handle."};
}

}  // namespace

bool measures_yield(const call& of, std::size_t index) {
  for (std::size_t other = 0; other < of.parameters().size(); ++other) {
    if (length_of_yield(of, other) == index) return true;
  }
  return false;
}

description describe_indirect(const call& of, std::size_t index) {
  if (!of.is_callback && is_written_as_array(of.parameters()[index]))
    throw question{"how many pointers are there, and to how much? Write array_of."};
  if (const auto moving = moving_buffer(of, index)) return *moving;
  if (const auto yielded = yielded_buffer(of, index)) return *yielded;
  const c_variable& parameter = of.parameters()[index];
  const c_type& pointee = *parameter.type.target;
  const bool has_count = has_spare_count(of), is_plural = parameter.name.ends_with('s');
  if (of.is_callback && pointee.is_string() && is_plural && !has_count)
    return {"array_of(c_string, null_ended)", "strings, up to a null pointer."};
  if (!of.is_callback && !pointee.is_const && !is_plural && !has_count) {
    if (const auto yielded = yielded_single(of, index)) return *yielded;
  }
  throw question{
      "is it an array, or a place for a pointer, and to how much? Write array_of, yields or through."};
}

}  // namespace compart::wrap
