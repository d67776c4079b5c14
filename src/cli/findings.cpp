#include "findings.hpp"

#include <fmt/format.h>

namespace compart::cli {
namespace {

using table_rows = std::vector<std::pair<std::string, std::string>>;

void print_section(std::string_view heading, const table_rows& rows) {
  constexpr std::size_t widest = 36;
  std::size_t width = 0;
  for (const auto& [label, text] : rows) width = std::max(width, std::min(label.size(), widest));
  fmt::print("\n{}:{}\n", heading, rows.empty() ? " none" : "");
  for (const auto& [label, text] : rows) fmt::print("  {:<{}}  {}\n", label, width, text);
}

std::string functions(std::size_t count) {
  return fmt::format("{} function{}", count, count == 1 ? "" : "s");
}

std::string how_gated(const findings::gated_library& library) {
  std::string text =
      fmt::format("as {}, under {}{}: ", shown(library.name), name_of(library.backend),
                  library.backend == detail::backend_kind::none ? ", which protects nothing" : "");
  text += library.is_described ? "described" : "by name";
  if (!library.is_loaded_at_start) return text + ", if the program loads it later";
  text += fmt::format(", {} of its {} imported", library.imported, functions(library.exported));
  if (library.undescribed_imports.empty()) return text;
  return text + "; by name, for want of a description: " + listed(library.undescribed_imports);
}

std::string where_copy_is(const findings::unprotected_copy& copy) {
  if (copy.exported == 0) return fmt::format("a static copy in {}", shown(copy.path));
  return fmt::format("a copy in {}, which exports {}{}", shown(copy.path), shown(copy.exported_function),
                     copy.exported > 1 ? fmt::format(" and {} more", copy.exported - 1) : "");
}

table_rows refusals_by_backend(const findings& found) {
  table_rows rows;
  const auto add = [&](std::string_view label, auto applies) {
    for (const findings::refusal& each : found.refused_starts) {
      if (applies(each.backends)) rows.emplace_back(label, "the start: " + each.reason);
    }
    for (const findings::refusal& each : found.refused_calls) {
      if (applies(each.backends)) rows.emplace_back(label, "a call: " + each.reason);
    }
  };
  add("all", [](const auto& backends) { return backends.empty(); });
  const char* nothing = rows.empty() ? "nothing" : "nothing else";
  using enum detail::backend_kind;
  for (const detail::backend_kind kind : {pkey, mprotect, sealed, process, none}) {
    const std::size_t before = rows.size();
    add(name_of(kind), [&](const auto& backends) { return std::ranges::count(backends, kind) != 0; });
    if (rows.size() == before) rows.emplace_back(name_of(kind), nothing);
  }
  return rows;
}

void print_blind_spots(const findings& found) {
  constexpr std::size_t most = 4;
  std::vector<std::string> in_cpp;
  for (const findings::gated_library& each : found.gated) {
    if (each.has_cpp_interface) in_cpp.push_back(each.soname);
  }
  fmt::print("\nA gate cannot see:\n");
  fmt::print("  C++ virtual calls{}\n", in_cpp.empty() ? "" : ", as into " + listed(in_cpp, most));
  fmt::print("  calls through function pointers that a library handed out\n");
  fmt::print("  a library's inline functions and macros, which are part of their caller\n");
  if (!found.users_of_dlmopen.empty())
    fmt::print("  copies that dlmopen loads, which is used by {}\n", listed(found.users_of_dlmopen, most));
  if (!found.users_of_dlopen.empty()) {
    fmt::print("\nThis report leaves out what dlopen loads, which is used by {}.\n",
               listed(found.users_of_dlopen, most));
  }
}

std::string verdict_on(const findings& found) {
  if (const auto first = std::ranges::find_if(found.refused_starts, &findings::refusal::is_in_force);
      first != found.refused_starts.end())
    return "refuse to start it: " + first->reason;
  const auto count = std::ranges::count_if(found.gated, [](const findings::gated_library& each) {
    return each.is_loaded_at_start && each.backend != detail::backend_kind::none;
  });
  const bool refuses_calls = std::ranges::any_of(found.refused_calls, &findings::refusal::is_in_force);
  if (count == 0) return "start it with no library behind a gate";
  return fmt::format("start it with {} {} behind a gate{}", count, count == 1 ? "library" : "libraries",
                     refuses_calls ? ", and refuse the calls that have no description" : "");
}

}  // namespace

std::string shown(std::string_view name) {
  const bool is_plain = !name.empty() && std::ranges::all_of(name, [](unsigned char each) {
    return std::isalnum(each) != 0 ||
           std::string_view{"+-./_"}.find(static_cast<char>(each)) != std::string_view::npos;
  });
  return is_plain ? std::string{name} : fmt::format("{:?}", name);
}

std::string listed(const std::vector<std::string>& names, std::size_t most) {
  std::string text;
  for (std::size_t index = 0; index < std::min(most, names.size()); ++index)
    text += (index == 0 ? "" : ", ") + shown(names[index]);
  return names.size() > most ? fmt::format("{} and {} more", text, names.size() - most) : text;
}

void print_findings(const findings& found) {
  fmt::print("{}{}\n", shown(found.program),
             found.interpreter.empty() ? "" : ", a script for " + shown(found.interpreter));
  table_rows gated, copies, parsers;
  for (const auto& each : found.gated) gated.emplace_back(shown(each.soname), how_gated(each));
  for (const auto& each : found.copies) copies.emplace_back(each.library, where_copy_is(each));
  for (const auto& each : found.parsers) parsers.emplace_back(shown(each.soname), each.reads);
  print_section("Gated", gated);
  print_section("Not protected", copies);
  print_section("Other parsers that --gate could take", parsers);
  if (!found.other_libraries.empty())
    fmt::print("\nThe program also calls these, which --gate could take too: {}\n",
               listed(found.other_libraries));
  print_section("Refused, by back end", refusals_by_backend(found));
  print_blind_spots(found);
  fmt::print("\nWith this environment, compart run would {}.\n", verdict_on(found));
}

}  // namespace compart::cli
