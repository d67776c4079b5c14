// Which way lent memory goes, and whether the library keeps it.

#include "rules.hpp"

namespace compart::wrap {
namespace {

constexpr word_list storing_words = "set load init open begin ref reference attach bind register";

}  // namespace

bool may_keep(const call& of) {
  return !of.is_callback && of.has_handle() &&
         (of.creates_handle() || of.name.has(storing_words) || comment_says_kept(of));
}

// A plain .kept() would drop the copy for one slot when the next is set.
std::string keeping(const call& of, std::optional<std::size_t> length) {
  if (of.creates_handle()) return ".kept()";
  for (std::size_t index = 0; index < of.parameters().size(); ++index) {
    const c_variable& each = of.parameters()[index];
    if (each.type.is_integer() && length != index &&
        name_words{each.name}.ends_with("index idx slot column col id"))
      return fmt::format(".kept_for({})", index);
  }
  return ".kept()";
}

// Other memory that a new handle is given may be room for the handle itself, which no copy can stand for.
bool is_filled_later(const call& of, std::size_t index) {
  const c_variables& all = of.parameters();
  const c_type& type = all[index].type;
  const bool has_rows = index + 2 < all.size() && name_words{all[index + 2].name}.has("stride pitch");
  return type.is_pointer() && type.target->is_byte() && of.work.handles.of(type) == nullptr &&
         of.work.handles.of(of.function.result) != nullptr && of.creates_handle() &&
         of.handles_taken() == 0 && !is_input(of, index) && (is_named_as_output(all[index]) || has_rows);
}

bool comment_says_kept(const call& of) {
  return says(of.function.comment,
              "must outlive|remain valid|remain accessible|not copied|does not copy|keeps a pointer|keeps a "
              "reference");
}

bool is_named_as_output(const c_variable& parameter) {
  return name_words{parameter.name}.has("out output o dst dest destination");
}

bool is_input(const call& of, std::size_t index) {
  const c_variable& parameter = of.parameters()[index];
  if (parameter.type.target->is_const) return true;
  const auto& accesses = of.function.attributes.accesses;
  if (accesses.contains(index)) return accesses.at(index).mode == "read_only";
  if (is_named_as_output(parameter) || of.name.has("get read")) return false;
  const bool has_other_input = std::ranges::any_of(of.parameters(), [](const c_variable& each) {
    return each.type.is_pointer() && each.type.target->is_const && each.type.target->is_byte();
  });
  return name_words{parameter.name}.has("src source input") ||
         (of.name.has("write set") && !of.name.has("to open") && !has_other_input);
}

// A const struct may still lead to an output, as that of readv does.
only_read reading_of(const call& of, const c_type& element) {
  if (!element.is_const || of.is_callback) return only_read::nothing;
  return of.name.has("set add write") && !of.name.has("read get to out output") ? only_read::everything
                                                                                : only_read::what_is_const;
}

}  // namespace compart::wrap
