#include "rules.hpp"

#include <compart/describe/signature.hpp>

namespace compart::wrap {

std::size_t call::handles_taken() const {
  return static_cast<std::size_t>(std::ranges::count_if(
      parameters(), [&](const c_variable& each) { return work.handles.of(each.type) != nullptr; }));
}

bool call::creates_handle() const {
  if (is_callback) return false;
  const handle_type* first = parameters().empty() ? nullptr : work.handles.of(parameters()[0].type);
  if (first != nullptr && first->is_callers && starts_callers_struct(function)) return true;
  const bool says_so = name.has(creating_words) && !name.has("get");
  if (work.handles.of(function.result) != nullptr) {
    return says_so || function.attributes.is_malloc ||
           (handles_taken() == 0 && !function.result.target->is_const &&
            !name.has("get find default current"));
  }
  return says_so && std::ranges::any_of(parameters(), [&](const c_variable& each) {
           return work.handles.behind(each.type) != nullptr;
         });
}

bool call::takes_callback() const {
  return std::ranges::any_of(parameters(), [](const c_variable& each) {
    const c_type& type = each.type;
    return type.points_to(sort::function) ||
           (type.points_to(sort::record) && type.target->is_const && holds_callback(*type.target->record));
  });
}

description_list describe_call(const call& of) {
  const c_function& function = of.function;
  description_list list;
  if (!function.obstacle.empty()) list.questions.push_back(function.obstacle);
  if (function.parameters.size() + (function.is_variadic ? 1 : 0) > detail::most_parameters)
    list.questions.push_back(
        fmt::format("A description can have only {} parameters.", detail::most_parameters));
  for (std::size_t index = 0; index < function.parameters.size(); ++index) {
    const auto rule = [&] { return describe_parameter(of, index); };
    list.text += "(" + list.answer_of(label_of(function.parameters, index), rule) + ")";
  }
  if (function.is_variadic) {
    list.text += "(" + list.answer_of("...", [&] {
      if (of.is_callback || !ends_in_format(function))
        throw question{
            "are these the arguments of printf's format? If not, write one_of(f), and a COMPART_CASE for "
            "each way to call it."};
      return description{"format_arguments"};
    }) + ")";
  }
  if (list.text.empty()) list.text = "()";
  list.text += ", " + list.answer_of("result", [&] { return describe_outcome(of); });
  return list;
}

draft draft_header(const c_header& header) {
  drafting work{header};
  for (const c_function& each : header.functions) {
    const call of{work, each, name_words{each.name}};
    for (std::size_t index = 0; index < each.parameters.size(); ++index) {
      if (is_filled_later(of, index) && describe_call(of).has_synced_memory())
        work.filling_handles.insert(work.handles.of(each.result));
    }
  }
  draft made;
  for (const c_function& each : header.functions)
    made.functions.push_back({&each, describe_call({work, each, name_words{each.name}})});
  made.types = work.types.all();
  return made;
}

}  // namespace compart::wrap
