// Memory that the caller lends.

#include <compart/describe/signature.hpp>

#include "lengths.hpp"
#include "rules.hpp"

namespace compart::wrap {
namespace {

// `out` gives the same bytes as a plain call only with an exact .used, and `inout` always does.
description output(const call& of, std::size_t index, const std::string& length,
                   const std::optional<buffer_length>& sibling) {
  const auto& accesses = of.function.attributes.accesses;
  const std::string mode = accesses.contains(index) ? accesses.at(index).mode : "";
  if (mode == "read_write") return {fmt::format("inout({})", length)};
  if (sibling && of.parameters()[sibling->index].type.is_pointer() && of.name.has("get"))
    throw question{fmt::format("does {} say how much room there is, or only get the length?",
                               sibling->label(of.parameters()))};
  if (sibling && of.parameters()[sibling->index].type.is_pointer() &&
      is_named_as_output(of.parameters()[index]))
    return {fmt::format("out({0}).used({0})", length), "The call stores there how much it wrote."};
  if (sibling && !sibling->factor && (mode == "write_only" || of.name.has("read")) && returns_amount(of))
    return {fmt::format("out({}).used(result)", length), "The result says how much the call wrote."};
  if (mode == "write_only") return {fmt::format("out({})", length), "The call fills it; add .used if not."};
  return {fmt::format("inout({})", length), "If the call only writes it, out with .used hides what it held."};
}

description array(const call& of, std::size_t index, const description& length,
                  const std::optional<buffer_length>& sibling) {
  const c_type& element = *of.parameters()[index].type.target;
  const only_read reads = reading_of(of, element);
  if (holds_pointer(element) &&
      (reads == only_read::nothing || holds_callback(*element.record) || holds_cursor(*element.record)))
    throw question{"what do the pointers in its elements lead to?"};
  if (is_filled_later(of, index)) {
    return {fmt::format("synced(inout({})).kept()", length.text),
            length.guess + (length.guess.empty() ? "" : " ") + "The new handle fills it in later calls."};
  }
  description made{fmt::format("in({})", length.text)};
  if (!is_input(of, index)) {
    if (may_keep(of) && !of.name.has("get"))
      throw question{
          "does the library go on writing it after the call? Write inout(length), with .in_place() if so."};
    made = output(of, index, length.text, sibling);
  } else if (!element.is_const && !of.function.attributes.accesses.contains(index)) {
    made.guess = "The call only reads it, though it is not const.";
  }
  if (element.record != nullptr) made.text += ".of(" + declare_struct(of.work, *element.record, reads) + ")";
  // Keeping a copy that is not needed costs only memory.
  if (is_input(of, index) && may_keep(of)) {
    made.text += keeping(of, sibling ? std::optional{sibling->index} : std::nullopt);
    made.guess += std::string{made.guess.empty() ? "" : " "} +
                  "The library keeps the pointer; drop .kept if it copies.";
  }
  made.guess = length.guess + (length.guess.empty() || made.guess.empty() ? "" : " ") + made.guess;
  return made;
}

std::optional<description> one_state(const call& of, std::size_t index) {
  const c_type& element = *of.parameters()[index].type.target;
  if (of.is_callback || may_keep(of)) return std::nullopt;
  const auto name = declare_state(of.work, element);
  if (!name) return std::nullopt;
  const std::string text = fmt::format("{}({})", element.is_const ? "in" : "inout", *name);
  return description{element.size > detail::largest_record ? "synced(" + text + ")" : text,
                     "one struct, which the call does not keep."};
}

description one_struct(const call& of, std::size_t index) {
  const c_type& element = *of.parameters()[index].type.target;
  if (of.name.has("free destroy delete"))
    throw question{"does the call free this struct? Write deallocation if so."};
  if (const auto state = one_state(of, index)) return *state;
  const std::string name = declare_struct(of.work, *element.record, reading_of(of, element));
  if (holds_pointer(element) && of.is_callback)
    throw question{"how long does what its pointers lead to last?"};
  if (holds_cursor(*element.record) && !element.is_const) return {"inout(" + name + ")", "one struct."};
  if (holds_pointer(element) && !element.is_const && !of.creates_handle())
    throw question{"does the library fill in its pointers, or follow them? Write out(struct) or in(struct)."};
  const bool is_kept = may_keep(of) && (holds_pointer(element) || comment_says_kept(of));
  if (is_kept) return {"in(" + name + ").kept()", "one struct, which the library reads and keeps."};
  if (is_input(of, index)) return {"in(" + name + ")", "one struct, which the call reads and does not keep."};
  if (of.creates_handle()) throw question{"does the new handle go on using this struct? Add .kept() if so."};
  return {"inout(" + name + ")", "one struct, which the call may change and does not keep."};
}

description one_number(const call& of, std::size_t index) {
  const c_type& element = *of.parameters()[index].type.target;
  if (element.is_byte() || element.is_const || element.spelling.find("wchar_t") != std::string::npos)
    throw question{"how long is it? Write in, out or inout with a length, or user_data or opaque."};
  const auto& accesses = of.function.attributes.accesses;
  const std::string mode = accesses.contains(index) ? accesses.at(index).mode : "";
  const std::string way = mode == "read_only" ? "in" : mode == "write_only" ? "out" : "inout";
  return {element.size == 1 ? way + "(fixed(1))" : way, mode.empty() ? "one number." : ""};
}

}  // namespace

description describe_memory(const call& of, std::size_t index) {
  const c_variable& parameter = of.parameters()[index];
  const c_type& element = *parameter.type.target;
  if (element.record != nullptr && !element.record->is_complete)
    throw question{"no function here makes one. Is it a handle, or a struct from another header?"};
  if (!element.is_void() && !element.is_number() && element.record == nullptr)
    throw question{"what does it point to?"};

  if (length_of_result(of) == index || measures_yield(of, index))
    return {"inout.even_if_null()", "one number."};

  const auto access = of.function.attributes.accesses.find(index);
  if (access != of.function.attributes.accesses.end()) {
    if (access->second.mode == "none")
      throw question{"the call does not follow it. Is it user_data, or opaque?"};
    if (const auto length = access->second.length)
      return array(of, index, {buffer_length{*length}.text()}, buffer_length{*length});
  }
  const auto length = length_of(of.parameters(), index);
  if (length) {
    const std::string label = length->label(of.parameters());
    if (of.parameters()[length->index].type.is_signed && says(of.function.comment, "negative"))
      throw question{fmt::format("what does a negative {} mean? A length can be computed.", label)};
    return array(of, index, {length->text(), fmt::format("its length is {}.", label)}, length);
  }
  if (parameter.type.bound != 0)
    return array(of, index, {fmt::format("fixed({})", parameter.type.bound)}, {});
  if (const auto integer = stored_integer(of, index)) return *integer;
  if (const auto stated = length_in_comment(of, index)) return array(of, index, *stated, {});

  const bool is_many =
      parameter.type.spelling.ends_with("[]") ||
      name_words{parameter.name}.ends_with("array table list vector map palette pixels samples values") ||
      (element.is_number() && name_words{parameter.name}.ends_with("buf buffer data"));
  if (is_many) throw question{"how long is it? Write in, out or inout with a length."};
  return element.record != nullptr ? one_struct(of, index) : one_number(of, index);
}

}  // namespace compart::wrap
