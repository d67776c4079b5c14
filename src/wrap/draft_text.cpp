#include "draft_text.hpp"

#include <fmt/ranges.h>

#include <utility>

#include "names.hpp"

namespace compart::wrap {
namespace {

// What compart's macros write, beside what they are given.
constexpr word_list words_in_macros =
    "compart words detail value described described_type list checked found position chains arity type "
    "function "
    "result rest record signature binding with used retain section weak alias visibility gnu std a0 a1 a2 a3 "
    "a4 "
    "a5 a6 a7 a8 a9 a10 a11 a12 a13 a14 a15 a16 a17 a18 a19";

std::string marked(const char* mark, const std::vector<std::string>& remarks) {
  std::string text;
  for (const std::string& each : remarks) text += fmt::format("// {} {}\n", mark, each);
  return text;
}

std::string type_text(const drafted_type& type, const std::string& library) {
  std::string text = "\n" + marked("GUESS", type.described.guesses), c_type = type.c_type;
  if (type.needs_alias) {
    c_type = fmt::format("compart_{}_{}", library, type.name);
    text += fmt::format("using {} = {};\n", c_type, type.c_type);
  }
  const std::string& rest = type.described.text;
  const char* separator = rest.empty() ? "" : rest[0] == '\n' ? "," : ", ";
  return text + fmt::format("{}({}, {}, {}{}{});\n", type.macro, library, type.name, c_type, separator, rest);
}

// COMPART_WRAP does the same for the attributes of a function.
std::string types_text(const std::vector<drafted_type>& types, const std::string& library) {
  if (types.empty()) return "";
  std::string text =
      "\n// The header's types may have attributes.\n"
      "#pragma GCC diagnostic push\n"
      "#pragma GCC diagnostic ignored \"-Wdeprecated-declarations\"\n"
      "#pragma GCC diagnostic ignored \"-Wignored-attributes\"\n";
  for (const drafted_type& each : types) text += type_text(each, library);
  return text + "\n#pragma GCC diagnostic pop\n";
}

std::string function_text(const drafted_function& function, const std::string& library) {
  const description_list& described = function.described;
  const std::string heading = fmt::format("\n// {}\n", function.declared->declaration);
  if (function.is_open())
    return fmt::format("{}{}// So far: {}\n", heading, marked("OPEN", described.questions), described.text);
  return fmt::format("{}{}COMPART_WRAP{}({}, {}, {});\n", heading, marked("GUESS", described.guesses),
                     function.declared->is_variadic ? "_VARIADIC" : "", library, function.declared->name,
                     described.text);
}

void add_identifiers(std::set<std::string>& found, std::string_view text) {
  std::string word;
  for (const char each : std::string{text} + ' ') {
    if (std::isalnum(static_cast<unsigned char>(each)) != 0 || each == '_') {
      word += each;
    } else if (!word.empty()) {
      found.insert(std::exchange(word, ""));
    }
  }
}

// The header's macros that have the name of a function, a field, or a word of the vocabulary.
std::vector<std::string> macros_in_the_way(const draft& drafted, const c_header& header,
                                           const std::string& library) {
  std::set<std::string> used{library};
  add_identifiers(used, words_in_macros);
  for (const drafted_type& each : drafted.types) add_identifiers(used, each.described.text);
  for (const drafted_function& each : drafted.functions) {
    if (!each.is_open()) add_identifiers(used, each.declared->name + " " + each.described.text);
  }
  for (const c_enumerator& each : header.negative_constants) used.erase(each.name);
  std::vector<std::string> macros;
  std::ranges::set_intersection(used, header.macros, std::back_inserter(macros));
  return macros;
}

std::string opening(const draft& drafted, const inclusion& headers) {
  std::string text = fmt::format(
      "#pragma once\n\n"
      "// A wrapper of {}, drafted by compart wrap. It compiles and runs as it is.\n"
      "// A line marked as a guess is what names or comments suggest: hold it against the library's manual.\n"
      "// A function marked as open has no description, and is gated by name until you answer the "
      "question.\n",
      headers.names());
  if (!headers.flags.empty()) text += fmt::format("// Compile it with: {}\n", fmt::join(headers.flags, " "));
  if (headers.has_warnings) {
    text +=
        "\n// The library's header has warnings in C++.\n#if __INCLUDE_LEVEL__ > 0\n#pragma GCC "
        "system_header\n#endif\n";
  }
  if (!headers.definitions.empty()) text += fmt::format("\n{}", fmt::join(headers.definitions, ""));
  text += fmt::format("\n#include <compart/{}.hpp>\n", drafted.has_synced_memory() ? "synced" : "wrap");
  return text + "// After compart's headers, which its macros could upset.\n" + headers.includes_for_draft();
}

std::string counted(std::size_t number, const char* one, const char* many) {
  return fmt::format("{} {}", number, number == 1 ? one : many);
}

}  // namespace

std::string wrapper_text(const draft& drafted, const c_header& header, const inclusion& headers,
                         const library_names& library) {
  const std::vector<std::string> macros = macros_in_the_way(drafted, header, library.name);
  std::string text = opening(drafted, headers);
  if (!macros.empty()) text += "\n// These macros would hide names below.\n";
  for (const std::string& each : macros)
    text += fmt::format("#pragma push_macro(\"{0}\")\n#undef {0}\n", each);
  text += fmt::format("\n// clang-format off\nCOMPART_LIBRARY({}, {:?});\n", library.name, library.soname);
  text += types_text(drafted.types, library.name);
  for (const drafted_function& each : drafted.functions) text += function_text(each, library.name);
  if (!header.not_exported.empty()) text += "\n// The library does not export these, so they pass no gate:\n";
  for (const std::string& each : header.not_exported) text += fmt::format("//   {}\n", each);
  text += "// clang-format on\n";
  for (const std::string& each : macros) text += fmt::format("#pragma pop_macro(\"{}\")\n", each);
  return text;
}

std::string summary_text(const draft& drafted, const c_header& header, const inclusion& headers,
                         const std::string& file) {
  std::size_t open = 0, guesses = 0;
  for (const drafted_type& each : drafted.types) guesses += each.described.guesses.size();
  for (const drafted_function& each : drafted.functions)
    each.is_open() ? ++open : guesses += each.described.guesses.size();
  std::string text = fmt::format("Wrote {}: {} of {} described, {} left open and gated by name.\n", file,
                                 drafted.functions.size() - open,
                                 counted(drafted.functions.size(), "function", "functions"), open);
  if (!header.not_exported.empty()) {
    text +=
        fmt::format("The header has {} that the library does not export; the draft ends with their names.\n",
                    counted(header.not_exported.size(), "more function", "more functions"));
  }
  text += "\nLeft to do:\n";
  if (guesses != 0)
    text += fmt::format("  Hold {} marked GUESS against the library's manual.\n",
                        counted(guesses, "line", "lines"));
  if (open != 0) text += "  Answer the questions marked OPEN, for the functions that your program calls.\n";
  text += fmt::format("  Include it in one file of your program, or give it to compart_add_preload{}{}.\n",
                      headers.flags.empty() ? "" : ", with ", fmt::join(headers.flags, " "));
  return text + "\nThe next step is to check it against a real run: compart check -- COMMAND\n";
}

}  // namespace compart::wrap
