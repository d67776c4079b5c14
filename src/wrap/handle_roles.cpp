// Whether a call creates, uses, resets or destroys a handle.

#include "rules.hpp"

namespace compart::wrap {
namespace {

constexpr word_list freeing_words = "free destroy delete dispose dealloc";
constexpr word_list copying_words = "copy dup clone";

description in_role(const call& of, const char* role, const c_type& type, const std::string& modifier = "") {
  const std::string name = declare_handle(of.work, *of.work.handles.of(type));
  return {
      fmt::format("{}({}){}", role, name, modifier),
      role == std::string_view{"uses"} ? "" : fmt::format("the call {} it, by the function's name.", role)};
}

std::size_t first_handle(const call& of) {
  const auto is_handle = [&](const c_variable& each) { return of.work.handles.of(each.type) != nullptr; };
  return static_cast<std::size_t>(std::ranges::find_if(of.parameters(), is_handle) - of.parameters().begin());
}

description created(const call& of, const c_type& type) {
  if (of.handles_taken() == 0) return in_role(of, "creates", type);
  const std::size_t other = first_handle(of);
  const std::string label = label_of(of.parameters(), other);
  if (of.work.handles.of(of.parameters()[other].type) != of.work.handles.of(type)) {
    return {in_role(of, "creates", type, fmt::format(".part_of({})", other)).text,
            fmt::format("the call creates it, and it shares memory with {}.", label)};
  }
  if (of.name.has("init") && says(of.function.comment, "reinitiali|re initiali|is reused|is reset")) {
    return {in_role(of, "creates", type, ".or_resets()").text,
            fmt::format("the call creates it, or by the comment starts {} again.", label)};
  }
  if (!of.name.has(copying_words))
    throw question{
        fmt::format("is the new handle a copy of {}, or a part of it? Add .copy_of or .part_of.", label)};
  return in_role(of, "creates", type, fmt::format(".copy_of({})", other));
}

bool destroys(const call& of, const c_type& type) {
  const auto is_freed_instead = [&](const c_variable& each) {
    return of.work.handles.is_untyped(each.type) || of.work.handles.behind(each.type) != nullptr;
  };
  if (std::ranges::any_of(of.parameters(), is_freed_instead)) return false;
  const ending own = ending_of(of.function, type);
  const bool is_best_verb = own != ending::none && own == of.work.handles.of(type)->ends_by;
  if (is_best_verb && of.handles_taken() == 1) return true;
  const bool is_alone = of.parameters().size() == 1;
  if (is_best_verb || of.name.has("unref") ||
      (is_alone && (own != ending::none || of.name.has(freeing_words))))
    throw question{"is the handle gone after this call? Write destroys(handle) or uses(handle)."};
  return false;
}

// Its buffers may be garbage in one call and needed in the next, so neither answer is the safe one.
description used_stream(const call& of, const c_type& type) {
  if (of.name.has("get set bound pending limit usage memlimit memusage")) return in_role(of, "uses", type);
  if (!of.work.handles.of(type)->stems.contains(of.function.name) && !of.name.ends_with("code process run"))
    throw question{
        "does this call use the struct's buffers? Write uses(struct), with .streaming(inout) if so."};
  return {in_role(of, "uses", type, ".streaming(inout)").text, "this call moves through its buffers."};
}

description callers_struct(const call& of, std::size_t index) {
  const c_type& type = of.parameters()[index].type;
  const handle_type& handle = *of.work.handles.of(type);
  // Its cursors cannot move.
  if (type.target->is_const) return in_role(of, "uses", type);
  if (of.name.has(copying_words) && of.parameters().size() == 2 &&
      of.work.handles.of(of.parameters()[1 - index].type) == &handle)
    return index == 0 ? in_role(of, "creates", type, ".copy_of(1)") : in_role(of, "uses", type);
  if (index == 0 && starts_callers_struct(of.function)) return in_role(of, "creates", type);
  if (destroys(of, type)) return in_role(of, "destroys", type);
  if (of.name.has("reset")) return in_role(of, "resets", type);
  return holds_cursor(*handle.record) ? used_stream(of, type) : in_role(of, "uses", type);
}

description merged(const call& of, std::size_t index) {
  const c_variable& parameter = of.parameters()[index];
  if (!says(parameter.comment, "is freed|is destroyed|is consumed|will be freed"))
    throw question{
        "is this handle gone once it is part of the other? Write destroys(handle) or uses(handle)."};
  return {in_role(of, "destroys", parameter.type, ".merged()").text,
          "by the comment, it ends as a part of the other."};
}

// As in initStream_usingDictionary.
bool starts_again(const call& of, const c_type& type) {
  if (acts_on_whole(of.function, "reset init", type)) return true;
  c_function shorter;
  shorter.name = of.function.name.substr(0, of.function.name.rfind('_'));
  const auto object = name_words{shorter.name}.after("reset init");
  if (object && !object->empty() && acts_on_whole(shorter, "reset init", type)) return true;
  if (of.name.has("reset"))
    throw question{"does it start the handle afresh? Write resets(handle) or uses(handle)."};
  return false;
}

}  // namespace

description describe_handle(const call& of, std::size_t index) {
  const c_type& type = of.parameters()[index].type;
  const handle_type& handle = *of.work.handles.of(type);
  if (of.is_callback) {
    if (!handle.has_creator || handle.is_callers)
      throw question{
          "is this a handle that the application passed, or one that the library made for the callback?"};
    return in_role(of, "uses", type);
  }
  if (handle.is_callers) return callers_struct(of, index);
  if (of.creates_handle()) return in_role(of, "uses", type);
  if (of.name.has(copying_words) && of.handles_taken() > 1)
    throw question{"does one handle become a copy of the other? Add .copy_of."};
  if (of.name.has(merging_words) && index != first_handle(of) && !type.target->is_const)
    return merged(of, index);
  if (destroys(of, type)) return in_role(of, "destroys", type);
  if (index == first_handle(of) && starts_again(of, type)) return in_role(of, "resets", type);
  if (of.work.filling_handles.contains(&handle) && !type.target->is_const)
    return {in_role(of, "uses", type, ".streaming(inout)").text,
            "the call may fill the buffers that it was made with."};
  if (index == first_handle(of)) return in_role(of, "uses", type);
  if (!of.name.has("ref reference attach init")) return in_role(of, "uses", type);
  return {in_role(of, "uses", type, ".kept()").text, "the first handle goes on using it."};
}

description describe_handle_behind(const call& of, std::size_t index) {
  const c_type& pointee = *of.parameters()[index].type.target;
  const auto is_behind = [&](const c_variable& each) { return of.work.handles.behind(each.type) != nullptr; };
  const auto has_count = [](const c_variable& each) { return name_words{each.name}.has("n num count argc"); };
  const handle_type* first = of.work.handles.of(of.parameters()[0].type);
  if (first != nullptr && first->is_callers && starts_callers_struct(of.function))
    throw question{"does the library store a handle here now, or in a later call on the struct?"};
  if (!of.is_callback && !pointee.is_const && !of.work.handles.of(pointee)->is_callers &&
      std::ranges::none_of(of.parameters(), has_count)) {
    if (of.name.has(freeing_words)) {
      const description ended = in_role(of, "destroys", pointee);
      return {"through(" + ended.text + ")", ended.guess};
    }
    if (of.creates_handle() && of.work.handles.of(of.function.result) == nullptr &&
        std::ranges::count_if(of.parameters(), is_behind) == 1) {
      const description made = created(of, pointee);
      return {"yields(" + made.text + ")", made.guess};
    }
  }
  throw question{
      "is it a place for a new handle, or an array? Write yields(creates(handle)), through or array_of."};
}

description describe_returned_handle(const call& of) {
  if (!of.creates_handle() || of.work.handles.of(of.function.result)->is_callers)
    throw question{
        "is the handle new, and who destroys it? Write returns(creates(handle)), or "
        "returns(borrowed(handle)) if it exists already."};
  return created(of, of.function.result);
}

}  // namespace compart::wrap
