#include "inclusion.hpp"

#include <fmt/ranges.h>

#include <fstream>

#include "clang_unit.hpp"

namespace compart::wrap {
namespace {

namespace fs = std::filesystem;

// Empty if the compiler would not find it.
std::string file_in_brackets(const std::string& name, std::vector<std::string> flags) {
  flags.insert(flags.begin(), "-xc");
  const std::vector<std::string> files = clang_unit{"#include <" + name + ">\n", flags}.included_files();
  return files.empty() ? "" : files.front();
}

std::string definition_for(const std::string& flag) {
  const std::size_t equals = flag.find('=');
  return fmt::format("#ifndef {}\n#define {} {}\n#endif\n", flag.substr(0, flag.find_first_of("=(")),
                     flag.substr(0, equals), equals == std::string::npos ? "1" : flag.substr(equals + 1));
}

// pkg-config gives these along with the others, and a draft is C++20 whatever the library is.
bool is_beside_the_point(const std::string& flag) {
  return flag.starts_with("-l") || flag.starts_with("-L") || flag.starts_with("-W") ||
         flag.starts_with("-std=");
}

}  // namespace

inclusion::inclusion(const std::vector<std::string>& names, const std::vector<std::string>& given_flags,
                     const fs::path& draft) {
  std::vector<std::string> forced_names;
  for (std::size_t index = 0; index < given_flags.size(); ++index) {
    const std::string& flag = given_flags[index];
    const auto value_after = [&](std::string_view option) {
      if (flag != option) return flag.substr(option.size());
      if (++index == given_flags.size()) throw std::runtime_error{flag + " needs a value after it."};
      return given_flags[index];
    };
    if (flag.starts_with("-D")) {
      definitions.push_back(definition_for(value_after("-D")));
    } else if (flag.starts_with("-U")) {
      definitions.push_back("#undef " + value_after("-U") + "\n");
    } else if (flag == "-include") {
      forced_names.push_back(value_after("-include"));
    } else if (!is_beside_the_point(flag)) {
      flags.push_back(flag);
    }
  }
  for (const std::string& each : forced_names) forced.push_back(find(each, draft));
  for (const std::string& each : names) headers.push_back(find(each, draft));
}

inclusion::header inclusion::find(const std::string& name, const fs::path& draft) const {
  const auto refusal = [&](std::string_view reason) {
    return std::runtime_error{fmt::format("cannot read the header {:?}: {}.", name, reason)};
  };
  if (name.empty() || name.find_first_of("\"<>\n") != std::string::npos)
    throw refusal("#include cannot take that name");
  if (!fs::exists(name)) {
    const std::string found = file_in_brackets(name, flags);
    if (found.empty())
      throw refusal("it is not here or on the include path. Give its path, or add -- -IFOLDER");
    return {fs::absolute(found), "<" + name + ">"};
  }
  if (!fs::is_regular_file(name)) throw refusal("it is not a regular file");
  std::ifstream file{name};
  if (!file) throw refusal("permission is denied");
  if (std::string start; std::getline(file, start, '\0') && !file.eof()) throw refusal("it is not text");

  // The shortest name in brackets that leads to it holds on other machines too.
  const fs::path path = fs::absolute(name).lexically_normal();
  for (fs::path folder = path; folder.has_relative_path();) {
    folder = folder.parent_path();
    const std::string tail = path.lexically_relative(folder);
    const std::string found = file_in_brackets(tail, flags);
    if (!found.empty() && fs::equivalent(found, path)) return {path, "<" + tail + ">"};
  }
  return {path, '"' + fs::relative(path, fs::absolute(draft).parent_path()).string() + '"'};
}

std::string inclusion::includes(bool by_path) const {
  std::string text;
  const auto add = [&](const std::vector<header>& list) {
    for (const header& each : list)
      text += fmt::format("#include {}\n",
                          by_path && each.in_draft[0] == '"' ? '"' + each.path + '"' : each.in_draft);
  };
  for (const std::string& each : prerequisites) text += fmt::format("#include <{}>\n", each);
  add(forced);
  if (lacks_extern_c) text += "extern \"C\" {\n";
  add(headers);
  return lacks_extern_c ? text + "}\n" : text;
}

// In a draft, compart's headers have settled the C library's features by then.
std::string inclusion::source_to_parse() const {
  return fmt::format("{}#include <features.h>\n{}", fmt::join(definitions, ""), includes(true));
}

std::string inclusion::includes_for_draft() const { return includes(false); }

std::string inclusion::names() const {
  std::vector<std::string> all;
  for (const header& each : headers)
    all.push_back(each.in_draft[0] == '<' ? each.in_draft.substr(1, each.in_draft.size() - 2)
                                          : fs::path{each.path}.filename().string());
  return fmt::format("{}", fmt::join(all, ", "));
}

}  // namespace compart::wrap
