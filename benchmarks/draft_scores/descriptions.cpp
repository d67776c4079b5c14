// Prints as JSON the descriptions that the wrapper given by -include has compiled to.

#include <fmt/ranges.h>

#include <compart/wrap.hpp>
#include <string>
#include <vector>

namespace {

using namespace compart::detail;

// A value that has no name here keeps its number, and so equals nothing that a draft says.
template <class Enum>
std::string named(Enum value, std::initializer_list<std::pair<Enum, const char*>> names) {
  for (const auto& [each, name] : names) {
    if (each == value) return name;
  }
  return std::to_string(static_cast<int>(value));
}

std::string text_of(flow way) {
  return named(way, {{flow::none, ""}, {flow::in, "in"}, {flow::out, "out"}, {flow::both, "inout"}});
}

// A field goes by its name, since two descriptions of a struct need not list the same ones.
std::string name_of(std::uint8_t sibling, const field_list& around) {
  if (sibling >= around.count) return "";
  return around.items[sibling].name != nullptr ? around.items[sibling].name : std::to_string(sibling);
}

std::string text_of(const amount& length, const field_list& around) {
  using enum amount::source;
  const std::string source = named(length.from, {{unset, ""},
                                                 {fixed, "fixed"},
                                                 {sibling, "at"},
                                                 {product, "product"},
                                                 {result, "result"},
                                                 {computed, "computed"},
                                                 {terminator, "null_ended"}});
  if (length.from == fixed) return fmt::format("{} {}", source, length.count);
  if (length.from == sibling) return fmt::format("{} {}", source, name_of(length.first, around));
  return length.from == product
             ? fmt::format("{} {} {}", source, name_of(length.first, around), name_of(length.second, around))
             : source;
}

// Those that serve a special mode of the library, or a failure.
std::string refinements_of(const shape& means) {
  const std::pair<bool, const char*> all[] = {{means.can_survive, "unless_result"},
                                              {means.may_pin, "pins_buffers_if"},
                                              {means.may_hand_over, "hands_over_if"},
                                              {means.frees_handed_over, "may_free"},
                                              {means.may_be_file, "file_if"},
                                              {means.is_given_away, "given_away"},
                                              {means.can_move, "may_move"},
                                              {means.may_exist, "or_resets"},
                                              {means.is_merged, "merged"},
                                              {means.is_synced, "synced"},
                                              {means.ends_at_next, "until_next"},
                                              {means.skips_hook, "without_hook"},
                                              {means.names_descriptor, "naming_descriptor"},
                                              {means.equivalent != nullptr, "like"},
                                              {means.whole != no_sibling, "part_of"},
                                              {means.origin != no_sibling, "copy_of"}};
  std::vector<std::string> names;
  for (const auto& [has, name] : all) {
    if (has) names.push_back(fmt::format("{:?}", std::string_view{name}));
  }
  return fmt::format("[{}]", fmt::join(names, ","));
}

std::string json_of(const signature& type, int depth);
std::string json_of(const field_list& fields, int depth);

std::string json_of(const shape& means, const field_list& around, int depth) {
  // A struct's callback may take that struct.
  const bool goes_deeper = depth < 4;
  return fmt::format(
      R"({{"kind":"{}","way":"{}","role":"{}","lasts":"{}","moves":"{}{}","behind":"{} {}","streams":"{}",)"
      R"("length":"{}","used":"{}","kept":{},"in_place":{},"conditional":{},"supplied":{},"opens":"{} {}",)"
      R"("refinements":{},"library_owned":{},"fields":{},"called":{}}})",
      named(means.is, {{kind::value, "value"},
                       {kind::opaque, "opaque"},
                       {kind::buffer, "buffer"},
                       {kind::text, "text"},
                       {kind::path, "path"},
                       {kind::record, "struct"},
                       {kind::handle, "handle"},
                       {kind::user_data, "user_data"},
                       {kind::descriptor, "descriptor"},
                       {kind::allocation, "allocation"}}),
      text_of(means.way),
      named(means.part, {{role::none, ""},
                         {role::creates, "creates"},
                         {role::uses, "uses"},
                         {role::resets, "resets"},
                         {role::destroys, "destroys"}}),
      named(means.lasts, {{lifetime::call, ""},
                          {lifetime::forever, "constant"},
                          {lifetime::handle, "borrowed"},
                          {lifetime::callers, "owned"}}),
      named(means.moves,
            {{cursor::none, ""}, {cursor::advancing, "advancing"}, {cursor::positioned, "from "}}),
      name_of(means.position, around), static_cast<int>(means.behind), text_of(means.array_length, around),
      text_of(means.streams), text_of(means.length, around), text_of(means.used_length, around),
      means.is_kept, means.stays_in_place, means.is_conditional, means.is_supplied,
      means.only_reads_file ? "reading" : "",
      means.file_mode != no_sibling ? std::to_string(means.file_mode) : "", refinements_of(means),
      means.has_record && means.layout->library_owned,
      means.has_record && goes_deeper ? json_of(means.layout->fields, depth + 1) : "{}",
      means.called != nullptr && goes_deeper ? json_of(*means.called, depth + 1) : "null");
}

// Parameters by their number, and fields by their offset.
std::string json_of(const field_list& fields, int depth) {
  std::vector<std::string> items;
  for (const field& each : fields)
    items.push_back(fmt::format(R"("{}":{})", each.name != nullptr ? each.offset : each.index,
                                json_of(each.means, fields, depth)));
  return fmt::format("{{{}}}", fmt::join(items, ","));
}

std::string json_of(const signature& type, int depth) {
  return fmt::format(R"({{"parameters":{},"result":{},"sets":{},"jumps":{}}})",
                     json_of(type.parameters, depth), json_of(type.result.means, type.parameters, depth),
                     static_cast<int>(type.sets), type.handles_errors);
}

}  // namespace

int main() {
  for (const listed_function& each : functions_of_module()) {
    fmt::print(R"({{"soname":"{}","name":"{}","signature":{}}})"
               "\n",
               each.declared_in->soname, each.name, json_of(each.function->type, 0));
  }
}
