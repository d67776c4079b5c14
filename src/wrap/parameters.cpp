// Which kind of thing a parameter is.

#include "lengths.hpp"
#include "rules.hpp"

namespace compart::wrap {
namespace {

bool is_va_list(const c_type& type) { return type.is_called("__builtin_va_list"); }

bool is_descriptor(const call& of, const c_variable& parameter) {
  const auto is_int = [](const c_variable& each) {
    return each.type.is_integer() && each.type.size == sizeof(int);
  };
  const auto is_named_so = [&](const c_variable& each) {
    return is_int(each) && name_words{each.name}.ends_with("fd filedes fildes");
  };
  if (std::ranges::any_of(of.parameters(), is_named_so)) return is_named_so(parameter);
  // As in dumpfd(value, output, flags).
  return of.name.joined().ends_with("fd") && is_int(parameter) &&
         &*std::ranges::find_if(of.parameters(), is_int) == &parameter;
}

description number(const call& of, const c_variable& parameter) {
  if (parameter.type.is_called("intptr_t") || parameter.type.is_called("uintptr_t"))
    throw question{"is this number an address that the library follows? Write value if not."};
  if (!is_descriptor(of, parameter)) return {"value"};
  if (of.creates_handle())
    return {"descriptor.kept()", "a file descriptor, which the new handle will close."};
  if (of.has_handle())
    throw question{"will the handle close this descriptor? Write descriptor, with .kept() if so."};
  return {"descriptor", "a file descriptor."};
}

// A helper may open what is called a path, so a name inside an archive must not be taken for one.
bool is_path(const call& of, std::size_t index) {
  const name_words words{of.parameters()[index].name};
  if (of.is_callback || of.name.has("compare cmp match")) return false;
  if (words.all().empty()) return index == 0 && of.name.has("open") && of.creates_handle();
  return words.has("file path") &&
         (of.handles_taken() == 0 || of.creates_handle() ||
          (of.name.has("open read write load save") && of.name.ends_with("file name path")));
}

description string(const call& of, std::size_t index) {
  const c_variables& all = of.parameters();
  if (all.size() == 1 && of.name.has("free"))
    throw question{"does the call free it? Write deallocation if so."};
  if (comment_says_kept(of) && of.has_handle() && !of.is_callback)
    return {"c_string.kept()", "it ends in a zero, and by the comment the library keeps it."};
  if (!is_path(of, index)) return {"c_string", "it ends in a zero."};
  const bool has_mode = index + 1 < all.size() && all[index + 1].type.is_string() &&
                        (all[index + 1].name.empty() || name_words{all[index + 1].name}.has("mode")) &&
                        !length_of(all, index + 1) && !of.function.attributes.accesses.contains(index + 1) &&
                        !ends_in_format(of.function);
  if (has_mode)
    return {fmt::format("path.opened_as({})", index + 1), "a file's path, and then fopen's mode."};
  return {"path", "the path of a file that the library opens, in any way."};
}

std::optional<description> untyped_pointer(const call& of, std::size_t index) {
  const c_variable& parameter = of.parameters()[index];
  const auto is_untyped = [&](const c_variable& each) { return of.work.handles.is_untyped(each.type); };
  const bool is_last = std::none_of(of.parameters().begin() + static_cast<std::ptrdiff_t>(index) + 1,
                                    of.parameters().end(), is_untyped);
  const auto resized = of.name.after("re");
  if (is_last && !of.takes_callback() && !parameter.type.target->is_const &&
      (of.name.has("free dealloc") || (resized && !resized->empty() && resized->front() == "alloc")))
    return description{"deallocation", "a block that the call frees."};

  const name_words words{parameter.name};
  const bool leads_callback =
      of.is_callback && index == 0 && (words.all().empty() || is_named_as_user_data(parameter));
  const bool is_buffer = words.has("buf buffer") || (!leads_callback && length_of(of.parameters(), index));
  const bool is_in_place =
      of.is_callback ? index == 0 || index + 1 == of.parameters().size() : of.takes_callback();
  const bool is_named = is_named_as_user_data(parameter) &&
                        (of.is_callback || of.takes_callback() || of.name.has("set register"));
  if (is_buffer || !(is_named || (is_in_place && !parameter.type.target->is_const))) return std::nullopt;
  if (of.is_callback || !of.has_handle()) return description{"user_data", "the library only hands it back."};
  return description{"user_data.kept()", "the library keeps it with the handle, and only hands it back."};
}

}  // namespace

// A library that gives const char* a name of its own may keep more round the text, which a copy would lack.
void refuse_special_string(const c_type& type) {
  if (!type.is_string() || type.aliases.empty()) return;
  if (!says(name_words{type.aliases.front()}.joined(), "char|str|text|ptr"))
    throw question{
        fmt::format("is any string a {}, or only one that the library made?", type.aliases.front())};
}

bool is_named_as_user_data(const c_variable& variable) {
  return name_words{variable.name}.has("user opaque client cookie closure context ctx arg");
}

// The gate does the formatting, so a library with conversions of its own must not be taken for printf.
bool ends_in_format(const c_function& function) {
  const c_variables& all = function.parameters;
  const std::size_t after = function.is_variadic ? 1 : 2;
  return all.size() >= after && all[all.size() - after].type.is_string() &&
         (function.is_variadic || is_va_list(all.back().type)) &&
         (function.attributes.is_printf || name_words{function.name}.has("printf"));
}

description describe_parameter(const call& of, std::size_t index) {
  const c_variable& parameter = of.parameters()[index];
  const c_type& type = parameter.type;
  if (type.is_number()) return number(of, parameter);
  if (!type.is_pointer()) throw question{"only a number of up to 8 bytes or a pointer can be passed."};
  if (!of.is_callback && ends_in_format(of.function) &&
      index + (of.function.is_variadic ? 1 : 2) >= of.parameters().size()) {
    if (is_va_list(type)) return {"format_arguments"};
    return {"format",
            of.function.attributes.is_printf ? "" : "printf's format, with no conversions of its own."};
  }
  if (is_va_list(type))
    throw question{"are these the arguments of printf's format? No other va_list can be described."};
  if (type.is_called("jmp_buf") && of.is_callback) return {"jump_buffer"};
  if (is_file(type)) return {"file"};
  if (type.points_to(sort::function)) {
    if (of.is_callback)
      throw question{"a function of the library's cannot be described as a callback's argument."};
    return describe_callback(of.work, of.parameters(), index);
  }
  if (of.work.handles.of(type) != nullptr) return describe_handle(of, index);
  if (of.work.handles.behind(type) != nullptr) return describe_handle_behind(of, index);
  refuse_special_string(type);
  if (type.points_to(sort::pointer)) return describe_indirect(of, index);
  const auto access = of.function.attributes.accesses.find(index);
  if ((access != of.function.attributes.accesses.end() && access->second.length) || type.bound != 0)
    return describe_memory(of, index);
  if (type.points_to(sort::nothing)) {
    if (const auto found = untyped_pointer(of, index)) return *found;
  }
  if (type.is_string() && !length_of(of.parameters(), index) &&
      !name_words{parameter.name}.has("buf buffer bytes"))
    return string(of, index);
  return describe_memory(of, index);
}

}  // namespace compart::wrap
