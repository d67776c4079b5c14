// How a function says that it failed.

#include "rules.hpp"

namespace compart::wrap {
namespace {

// The vaguest that there is, since a violation is none of the library's own errors.
const c_enumerator* error_among(const std::vector<c_enumerator>& constants) {
  for (const word_list wanted : {"internal generic fatal", "data corrupt", "error err fail failed failure"}) {
    for (const c_enumerator& each : constants) {
      const name_words words{each.name};
      if (words.has(wanted) && says(words.joined(), "err|fail|fatal") && !words.has("no none ok success max"))
        return &each;
    }
  }
  return nullptr;
}

bool takes_pointer(const call& of) {
  return std::ranges::any_of(of.parameters(), [](const c_variable& each) { return each.type.is_pointer(); });
}

bool library_jumps(const c_header& header) {
  return std::ranges::any_of(header.functions, [](const c_function& each) {
    return each.result.is_pointer() && each.result.target->is_called("jmp_buf");
  });
}

std::optional<description> failure_by_jump(const call& of) {
  if (of.is_callback || of.handles_taken() == 0 || !library_jumps(of.work.header) ||
      of.name.has("get set free destroy"))
    return std::nullopt;
  if (of.function.attributes.never_returns && of.name.has("longjmp jump"))
    return description{"fails_by_jump", "it makes the handle's jump."};
  return description{"fails_by_handler", "it fails through the handle's error handler and jump."};
}

// Any other status must count as a failure there, or the gate would track a handle that is not there.
std::string other_errors(const call& of) {
  if (!of.creates_handle() && !of.name.has(merging_words)) return "";
  for (const c_enumerator& each : of.function.result.enumerators) {
    if (each.value == 0 && name_words{each.name}.ends_with("ok success"))
      return ".errors_except<" + each.name + ">()";
  }
  return "";
}

description number_outcome(const call& of) {
  const c_type& type = of.function.result;
  if (of.is_callback || !takes_pointer(of)) return {"cannot_fail"};
  if (returns_amount(of)) return {"fails_with(-1)", "a negative number is an error."};
  const bool may_be_status = type.is_signed && type.size >= sizeof(int) && type.is_integer() &&
                             !of.name.has("is has can eof compare cmp");
  const c_enumerator* error = error_among(type.enumerators);
  if (type.enumerators.empty() && may_be_status) error = error_among(of.work.header.negative_constants);
  if (error != nullptr) {
    const std::string others = error->value > 0 ? other_errors(of) : "";
    return {"fails_with(" + error->name + ")" + others,
            others.empty() ? "this is an error that callers expect."
                           : "callers expect this error, and only one value means success."};
  }
  return {"cannot_fail",
          "no value means an error, so a violation ends the process. Write fails_with if one does."};
}

description void_outcome(const call& of) {
  if (of.is_callback) {
    if (std::ranges::any_of(of.parameters(),
                            [](const c_variable& each) { return each.type.is_called("jmp_buf"); }))
      return {"never_returns", "it is the handle's longjmp."};
    if (of.name.has("error fatal") && !of.name.has("warn warning") && of.has_handle() &&
        library_jumps(of.work.header))
      return {"handles_errors", "it is the handle's error handler, which need not return."};
    return {"cannot_fail"};
  }
  if (of.function.attributes.never_returns)
    throw question{"how does the call end? Write fails_by_handler or fails_by_jump."};
  // Its caller would take what an output held before for the answer.
  const bool has_output = std::ranges::any_of(of.parameters(), [&](const c_variable& each) {
    return each.type.is_pointer() && !each.type.target->is_const &&
           of.work.handles.of(each.type) == nullptr &&
           (each.type.target->is_number() || each.type.target->record != nullptr);
  });
  if (of.has_handle() && has_output)
    return {"cannot_fail",
            "a violation ends the process. If an output holds an error, write fails_quietly.explained_by."};
  if (of.has_handle()) return {"fails_quietly", "later calls on the handle show a failure."};
  // Such a function can be there only for its effect.
  if (of.parameters().size() != 1 || takes_pointer(of) || of.name.has("free close sleep exit") ||
      describe_parameter(of, 0).text != "value")
    return {"cannot_fail"};
  if (of.name.ends_with("thread"))
    return {"cannot_fail.sets_for_thread()", "it changes a setting of the thread."};
  return {"cannot_fail.sets_for_library()", "it changes a global setting."};
}

}  // namespace

// An unsigned result may have errors at its top, which would count as more than the buffer holds.
bool returns_amount(const call& of) {
  const c_type& type = of.function.result;
  return !of.is_callback && type.is_signed && type.enumerators.empty() &&
         (type.spelling.ends_with("ssize_t") ||
          (type.is_integer() &&
           says(of.function.comment, "returns the number of bytes|return the number of bytes")));
}

description describe_outcome(const call& of) {
  const c_type& type = of.function.result;
  if (type.is_const) throw question{"compilers warn of a const result, so its gate would not compile."};
  if (const auto jump = type.is_void() || type.is_number() ? failure_by_jump(of) : std::nullopt) return *jump;
  if (type.is_void()) return void_outcome(of);
  if (type.is_number()) return number_outcome(of);
  return describe_result(of);
}

}  // namespace compart::wrap
