#include "type_table.hpp"

#include "names.hpp"

namespace compart::wrap {

// A macro or a field would hide a name, and a function's would give two variables the same one.
type_table::type_table(const c_header& header) : taken_{header.macros} {
  for (const c_function& each : header.functions) taken_.insert(each.name);
  for (const auto& [identity, record] : header.records) {
    for (const c_variable& each : record.fields) taken_.insert(each.name);
  }
}

std::string type_table::declare(drafted_type type, std::string_view stem, std::string_view suffix) {
  for (const drafted_type& each : types_) {
    if (each.macro == type.macro && each.c_type == type.c_type && each.described.text == type.described.text)
      return each.name;
  }
  std::vector<std::string> words = name_words{stem}.without("t s func fn ptr cb callback struct handle");
  words.emplace_back(suffix);
  std::string wanted;
  for (const std::string& each : words) {
    const bool is_number = std::isdigit(static_cast<unsigned char>(each[0])) != 0;
    if (wanted.empty() && (is_number || words.size() == 1)) wanted = "unnamed";
    wanted += (wanted.empty() || is_number ? "" : "_") + each;
  }
  type.name = wanted;
  for (int number = 2; !taken_.insert(type.name).second; ++number)
    type.name = fmt::format("{}_{}", wanted, number);
  return types_.emplace_back(std::move(type)).name;
}

void type_table::keep_first(std::size_t count) {
  for (; types_.size() > count; types_.pop_back()) taken_.erase(types_.back().name);
}

}  // namespace compart::wrap
