// Results that are not plain numbers.

#include "lengths.hpp"
#include "rules.hpp"

namespace compart::wrap {
namespace {

description returning(const description& result, const char* failure = ".fails_with(nullptr)") {
  return {fmt::format("returns({}){}", result.text, failure), result.guess};
}

std::optional<description> allocation(const call& of) {
  const c_attributes& attributes = of.function.attributes;
  std::vector<std::size_t> sizes = attributes.allocated_size;
  if (sizes.empty()) {
    // With a handle, it may be the handle's block or the caller's.
    if (!(of.name.has("alloc") || attributes.is_malloc) || (!of.is_callback && of.has_handle()))
      return std::nullopt;
    for (std::size_t index = 0; index < of.parameters().size(); ++index) {
      const c_variable& each = of.parameters()[index];
      if (each.type.is_integer()) sizes.push_back(index);
      if (name_words{each.name}.has("align alignment old flags") ||
          (each.type.is_pointer() && each.type.target->is_const))
        return std::nullopt;
    }
  }
  if (sizes.empty() || sizes.size() > 2) return std::nullopt;
  const buffer_length length{sizes[0], sizes.size() == 2 ? std::optional{sizes[1]} : std::nullopt};
  return description{
      "allocation(" + length.text() + ")",
      attributes.allocated_size.empty() ? "a new block of " + length.label(of.parameters()) + " bytes." : ""};
}

// Only a library that takes blocks back by the same handle leaves them to the caller.
std::optional<description> block_of_handle(const call& of) {
  const auto is_pair = [&](const c_function& each) {
    return each.parameters.size() == 2 && of.work.handles.of(each.parameters[0].type) != nullptr &&
           of.work.handles.of(each.parameters[0].type) == of.work.handles.of(of.parameters()[0].type);
  };
  const auto frees = [&](const c_function& each) {
    return is_pair(each) && of.work.handles.is_untyped(each.parameters[1].type) &&
           name_words{each.name}.has("free dealloc");
  };
  if (!of.name.has("alloc") || !of.work.handles.is_untyped(of.function.result) || !is_pair(of.function) ||
      !of.parameters()[1].type.is_integer() || std::ranges::none_of(of.work.header.functions, frees))
    return std::nullopt;
  const std::string size = label_of(of.parameters(), 1);
  if (!says(of.name.joined(), "malloc") || of.name.has("0 zero zeroed clear"))
    return description{"owned(in(length_at(1)))",
                       "a new block of " + size + " bytes, which the caller frees."};
  return description{"owned(out(length_at(1)).uninitialised())",
                     "a new block of " + size + " bytes with nothing in it, which the caller frees."};
}

// As fgets does. The gate checks that it is so.
std::optional<description> passed_buffer(const call& of) {
  const c_type& element = *of.function.result.target;
  if (!element.is_byte() || element.is_const || of.name.has("alloc new create dup") ||
      of.function.attributes.is_malloc || says(of.function.comment, "allocates|malloc|free"))
    return std::nullopt;
  for (std::size_t index = 0; index < of.parameters().size(); ++index) {
    const c_variable& each = of.parameters()[index];
    if (!each.type.is_pointer() || each.type.target->spelling != element.spelling) continue;
    const bool is_filled = of.name.has("into") || is_named_as_output(each) ||
                           (element.is_char && name_words{each.name}.has("buf buffer"));
    if (!is_filled || !length_of(of.parameters(), index)) return std::nullopt;
    return description{fmt::format("borrowed({}).as_passed()", element.is_char ? "c_string" : "in(fixed(1))"),
                       "it points into " + label_of(of.parameters(), index) + "."};
  }
  return std::nullopt;
}

description measured(const call& of, std::size_t length) {
  const std::string buffer = fmt::format("in(length_at({}))", length);
  const std::string rest = fmt::format(", and its length is {}.", label_of(of.parameters(), length));
  if (!of.function.result.target->is_const) return {"owned(" + buffer + ")", "the caller frees it" + rest};
  if (of.name.has("take next read"))
    return {"borrowed(" + buffer + ").until_next()", "it lasts until the function's next result" + rest};
  return {"borrowed(" + buffer + ")", "it lasts as long as the handle" + rest};
}

// A string's readers may count on a zero after that length, and another buffer may be what it measures.
bool may_lend_bytes(const call& of) {
  const auto is_bytes = [&](const c_variable& each) {
    return each.type.is_pointer() && each.type.target->is_byte() && of.work.handles.of(each.type) == nullptr;
  };
  return of.handles_taken() != 0 && !of.function.result.is_string() &&
         std::ranges::none_of(of.parameters(), is_bytes);
}

description string_outcome(const call& of) {
  refuse_special_string(of.function.result);
  if (std::ranges::any_of(of.parameters(), [](const c_variable& each) {
        return each.type.is_pointer() && looks_like_length(each);
      }))
    throw question{"does it end in a zero, or does a parameter get its length?"};
  if (!of.has_handle() || of.name.has("version ver copyright"))
    return returning({"constant(c_string)", "a string that never changes."}, "");
  return returning({"borrowed(c_string)", "a string that lasts as long as the handle."});
}

description pointer_outcome(const call& of) {
  const c_type& type = of.function.result;
  const bool is_handle = of.work.handles.of(type) != nullptr;
  if (const auto block = type.points_to(sort::nothing) && !is_handle ? allocation(of) : std::nullopt)
    return returning(*block);
  if (of.is_callback) throw question{"whose memory does the callback return, and for how long?"};
  if (is_handle) return returning(describe_returned_handle(of));
  if (const auto block = block_of_handle(of)) return returning(*block);
  if (type.target->is_called("jmp_buf") && of.has_handle())
    return returning({"jump_buffer"}, ".even_if_poisoned()");
  if (const auto length = length_of_result(of)) return returning(measured(of, *length));
  if (type.is_string()) return string_outcome(of);
  if (const auto passed = passed_buffer(of)) return returning(*passed);
  if (type.target->is_char && (of.function.attributes.is_malloc || of.name.has("strdup")) &&
      std::ranges::none_of(of.parameters(), looks_like_length))
    return returning({"owned(c_string)", "a string that the caller frees."});
  if (type.points_to(sort::nothing) && of.parameters().size() == 1 && of.handles_taken() == 1 &&
      (of.name.has("user opaque client") || (of.name.has("get") && of.name.ends_with("ptr context"))))
    return returning({"user_data", "what the application gave the handle."}, ".even_if_poisoned()");
  throw question{
      "how long is it, and how long does it last? Write returns with constant, borrowed or owned."};
}

description struct_outcome(const call& of) {
  const c_type& type = of.function.result;
  const auto is_number = [](const c_variable& each) { return each.type.is_number() && !each.type.is_const; };
  if (type.record == nullptr || of.is_callback || type.size > 2 * sizeof(void*) ||
      !std::ranges::all_of(type.record->fields, is_number))
    throw question{"only a number, a pointer, or a struct of numbers in 16 bytes can be returned."};
  return returning({"value.of(" + declare_struct(of.work, *type.record) + ")"}, "");
}

}  // namespace

std::optional<std::size_t> length_of_result(const call& of) {
  const c_type& type = of.function.result;
  if (of.is_callback || !type.is_pointer() || !type.target->is_byte() ||
      of.work.handles.of(type) != nullptr ||
      !(type.target->is_const ? may_lend_bytes(of)
                              : of.function.attributes.is_malloc || of.name.has("alloc")))
    return std::nullopt;
  const auto is_length = [](const c_variable& each) {
    return each.type.is_pointer() && looks_like_length(each);
  };
  const c_variables& all = of.parameters();
  if (std::ranges::count_if(all, is_length) != 1) return std::nullopt;
  return std::ranges::find_if(all, is_length) - all.begin();
}

description describe_result(const call& of) {
  return of.function.result.is_pointer() ? pointer_outcome(of) : struct_outcome(of);
}

}  // namespace compart::wrap
