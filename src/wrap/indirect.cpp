// Pointers to pointers: cursors, arrays, and places where the library stores a pointer.

#include "lengths.hpp"
#include "rules.hpp"

namespace compart::wrap {
namespace {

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

}  // namespace

description describe_indirect(const call& of, std::size_t index) {
  if (const auto moving = moving_buffer(of, index)) return *moving;
  const c_variable& parameter = of.parameters()[index];
  const c_type& pointee = *parameter.type.target;
  const bool has_count = std::ranges::any_of(of.parameters(), [](const c_variable& each) {
    return looks_like_length(each) || (each.type.is_integer() && (each.name.empty() || each.name == "argc"));
  });
  const bool is_plural = parameter.name.ends_with('s');
  if (of.is_callback && pointee.is_string() && is_plural && !has_count)
    return {"array_of(c_string, null_ended)", "strings, up to a null pointer."};
  if (!of.is_callback && of.has_handle() && !pointee.is_const && !is_plural && !has_count) {
    const bool is_getter = of.name.has("get");
    if (pointee.is_string() && (is_getter || of.creates_handle()))
      return {"yields(borrowed(c_string))", "a place for a string that lasts as long as the handle."};
    if (is_getter && pointee.points_to(sort::record) && !holds_pointer(*pointee.target)) {
      return {fmt::format("yields(borrowed(in({})))", declare_struct(of.work, *pointee.target->record)),
              "a place for the address of one struct, which lasts as long as the handle."};
    }
  }
  throw question{
      "is it an array, or a place for a pointer, and to how much? Write array_of, yields or through."};
}

}  // namespace compart::wrap
