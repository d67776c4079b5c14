#include "handle_types.hpp"

#include <fmt/ranges.h>

namespace compart::wrap {
namespace {

// A library may have its own name for any void*.
bool is_general(const std::string& alias) {
  return says(name_words{alias}.joined(), "void|ptr|pointer|addr");
}

std::string key_of(const c_type& type) {
  if (!type.is_pointer()) return "";
  if (type.target->record != nullptr) return type.target->record->name;
  if (!type.target->is_void()) return "";
  for (const auto* aliases : {&type.target->aliases, &type.aliases}) {
    const auto innermost = std::find_if_not(aliases->rbegin(), aliases->rend(), is_general);
    if (innermost != aliases->rend()) return *innermost;
  }
  return "";
}

std::string letters_of(const c_type& type) {
  std::string names = key_of(type);
  for (const c_type* each = &type; each != nullptr; each = each->target.get())
    names += fmt::format(" {}", fmt::join(each->aliases, " "));
  return fmt::format("{}", fmt::join(name_words{names}.all(), " "));
}

}  // namespace

bool is_file(const c_type& type) {
  return type.points_to(sort::record) &&
         (type.target->is_called("FILE") || is_among(type.target->record->name, "FILE __FILE _IO_FILE"));
}

bool is_private(const c_variable& field) {
  if (field.type.points_to(sort::record))
    return !field.type.target->record->is_complete && !is_file(field.type);
  return field.type.points_to(sort::nothing) &&
         name_words{field.name}.has("state internal private priv impl");
}

bool starts_callers_struct(const c_function& function) {
  const name_words words{function.name};
  return words.has("init initialize initialise begin open create") ||
         (words.has("encoder decoder") && !words.has("get set end reset update"));
}

bool acts_on_whole(const c_function& function, word_list verbs, const c_type& type) {
  const auto object = name_words{function.name}.after(verbs);
  if (!object) return false;
  if (!object->empty() && is_among(object->back(), "instance context ctx handle object struct")) return true;
  const std::string own = letters_of(type);
  return std::ranges::all_of(*object, [&](const std::string& word) {
    return word.size() == 1 || std::isdigit(static_cast<unsigned char>(word[0])) != 0 || is_among(word, own);
  });
}

ending ending_of(const c_function& function, const c_type& type) {
  if (acts_on_whole(function, "free destroy delete dispose dealloc", type)) return ending::strong;
  if (acts_on_whole(function, "close release", type)) return ending::medium;
  return acts_on_whole(function, "end finish finalize cleanup deinit uninit", type) ? ending::weak
                                                                                    : ending::none;
}

handle_types::handle_types(const c_header& header) {
  for (const c_function& each : header.functions) add_types_in(each);
  for (const c_function& each : header.functions) note_verbs(each);
  // A struct whose fields show is plain data, unless the library both begins and ends it.
  std::erase_if(by_name_, [](const auto& entry) {
    const handle_type& type = entry.second;
    return type.record != nullptr && type.record->is_complete &&
           (!type.has_creator || type.ends_by == ending::none);
  });
}

const handle_type* handle_types::of(const c_type& type) const {
  const auto found = by_name_.find(key_of(type));
  return found != by_name_.end() ? &found->second : nullptr;
}

// A struct that is only taken, and never handed out, may be another header's, such as struct stat.
void handle_types::add_if_handed_out(const c_type& type, bool is_created) {
  const std::string name = key_of(type);
  if (name.empty() || is_file(type)) return;
  const c_record* record = type.target->record;
  if (!is_created && (record == nullptr || record->is_complete)) return;
  std::string spelling = record != nullptr ? record->spelling : "::" + name;
  if (record == nullptr && type.is_called(name)) spelling = "std::remove_pointer_t<" + spelling + ">";
  by_name_.try_emplace(name, handle_type{name, spelling, record}).first->second.has_creator |= is_created;
}

void handle_types::add_types_in(const c_function& function) {
  const bool creates = name_words{function.name}.has(creating_words) || function.attributes.is_malloc;
  add_if_handed_out(function.result, creates);
  for (const c_variable& parameter : function.parameters) {
    const c_type& type = parameter.type;
    if (!type.is_pointer()) continue;
    add_if_handed_out(*type.target, creates);
    if (type.target->function != nullptr) {
      for (const c_variable& each : type.target->function->parameters) add_if_handed_out(each.type, false);
    }
  }
  if (function.parameters.empty() || !starts_callers_struct(function)) return;
  const c_type& first = function.parameters[0].type;
  const c_record* record = first.is_pointer() && !first.target->is_const ? first.target->record : nullptr;
  if (record == nullptr || record->name.empty() || is_file(first) ||
      std::ranges::none_of(record->fields, is_private))
    return;
  handle_type& added =
      by_name_.try_emplace(record->name, handle_type{record->name, record->spelling, record, true, true})
          .first->second;
  added.stems.insert(
      function.name.substr(0, std::min(function.name.find("Init"), function.name.find("_init"))));
}

void handle_types::note_verbs(const c_function& function) {
  const auto is_other_pointer = [&](const c_variable& each) { return is_untyped(each.type); };
  // That is what it frees, then.
  if (std::ranges::any_of(function.parameters, is_other_pointer)) return;
  for (const c_variable& parameter : function.parameters) {
    const c_type& type = parameter.type;
    const c_type& handle = behind(type) != nullptr ? *type.target : type;
    if (const auto found = by_name_.find(key_of(handle)); found != by_name_.end())
      found->second.ends_by = std::max(found->second.ends_by, ending_of(function, handle));
  }
}

}  // namespace compart::wrap
