#include "gates.hpp"

#include <compart/runtime/helpers.hpp>
#include <compart/runtime/sonames.hpp>
#include <map>
#include <unordered_set>

#include "module_symbols.hpp"

namespace compart::cli {
namespace {

// -lxml2, xml2, libxml2 and libxml2.so give libxml2.so.
std::string linker_name(std::string_view value) {
  if (value.starts_with("-l")) return fmt::format("lib{}.so", value.substr(2));
  return fmt::format("lib{}.so", detail::name_for_soname(value));
}

// Of the sound libraries that the linker's name leads to, with or without a version: the path of each soname.
std::map<std::string, std::string> versions_of(const std::string& name, const library_search& search) {
  std::map<std::string, std::string> versions;
  for (const std::string& each : search.names_from(name)) {
    if (each != name && each[name.size()] != '.') continue;
    if (const module_pointer library = module_or_null(search.path_of(each)))
      versions.emplace(library->soname(), library->path());
  }
  return versions;
}

// The program's own version comes before the one that the linker would take today.
std::string path_for_name(const std::string& value, linked_modules& modules) {
  const std::string name = linker_name(value);
  const bool has_version = value.find(".so.") != std::string::npos;
  if (const module_pointer own = modules.find([&](const module_file& each) {
        return each.elf().is_library() &&
               (each.soname() == value || (!has_version && each.soname().starts_with(name + ".")));
      }))
    return own->path();
  std::string exact = modules.search().path_of(value);
  if (!exact.empty() && (has_version || module_or_null(exact) != nullptr)) return exact;
  if (const module_pointer copy =
          modules.find([&](const module_file& each) { return each.answers_to(value); });
      copy != nullptr && copy != modules.program())
    return copy->path();
  if (exact.empty() && value.find(',') != std::string::npos)
    detail::refuse("write one --gate for each library");
  const auto versions = versions_of(name, modules.search());
  if (versions.size() == 1 && !has_version) return versions.begin()->second;
  std::string choices;
  for (const auto& [soname, path] : versions)
    choices += fmt::format("{}{:?}", choices.empty() ? "" : " or ", soname);
  if (!choices.empty()) detail::refuse("no library has that soname. Write {}", choices);
  if (!exact.empty()) return exact;
  detail::refuse(
      "no such library is among the program's own, or where the loader looks. Give its soname, such as "
      "libxml2.so.2, or its path");
}

// The variable has commas between sonames, and statistics put names into JSON as they are.
bool can_be_passed_on(std::string_view soname) {
  return std::ranges::none_of(soname, [](unsigned char each) {
    return each < ' ' || each == 0x7f || std::strchr(",\"'\\", each) != nullptr;
  });
}

// Any module may have these, and its own instances of C++ templates, which are weak.
std::vector<std::string_view> own_functions(const module_file& module) {
  std::vector<std::string_view> names;
  module.elf().for_each_exported_function([&](std::string_view name, const Elf64_Sym& symbol) {
    if (ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL && name != "_init" && name != "_fini")
      names.push_back(name);
  });
  return names;
}

std::string_view sample_of_copy(const module_file& program, const module_file& library) {
  const std::vector<std::string_view> listed = own_functions(program);
  if (listed.empty()) return {};
  const std::unordered_set<std::string_view> in_program{listed.begin(), listed.end()};
  std::vector<std::string_view> shared = own_functions(library);
  const std::size_t total = shared.size();
  std::erase_if(shared, [&](std::string_view name) { return !in_program.contains(name); });
  return amounts_to_copy(shared.size(), total) ? std::ranges::min(shared) : "";
}

}  // namespace

std::string why_not_gated(const module_file& library, const module_file* program, bool has_safe_openssl) {
  const std::string& soname = library.soname();
  if (!library.elf().is_library()) return "it is not a shared library, but a program or an object file";
  if (!can_be_passed_on(soname))
    return fmt::format("its soname {:?} has a comma, a quote, a backslash or a control character", soname);
  if (detail::is_under_compart(soname)) return "compart itself stands on it";
  bool has_function = false, has_malloc = false;
  library.elf().for_each_exported_function([&](std::string_view name, const Elf64_Sym&) {
    has_function = has_function || (name != "_init" && name != "_fini");
    has_malloc = has_malloc || (name.size() == 6 && name == "malloc");
  });
  if (!has_function) return "it exports no function";
  if (has_malloc) return "it exports malloc, so compart itself stands on it";
  for (const char* openssl : {"libcrypto.so", "libssl.so"}) {
    if (has_safe_openssl && (soname.starts_with(openssl) || detail::is_copy_in_wheel(soname, openssl)))
      return "--safe openssl keeps its memory in SAFE, which a gate would lock. Leave out one of the two";
  }
  if (program == nullptr || program->is_same_as(library)) return {};
  const std::string_view sample = sample_of_copy(*program, library);
  if (sample.empty()) return {};
  return fmt::format(
      "{:?} exports a copy of its functions, such as {:?}, and calls to that copy would pass no gate. Use a "
      "build of the program that links to the shared library",
      program->path(), sample);
}

std::string sample_of_functions(const module_file& library) {
  constexpr std::size_t most = 16;
  std::vector<std::string_view> names = own_functions(library);
  std::erase_if(names, [](std::string_view name) {
    return name.size() > 100 || name.find_first_of(",+=") != std::string_view::npos;
  });
  const std::size_t count = std::min(most, names.size());
  std::string sample;
  for (std::size_t index = 0; index < count; ++index)
    sample += fmt::format("{}{}", index != 0 ? "+" : "", names[index * names.size() / count]);
  return sample;
}

module_pointer library_to_gate(const std::string& value, linked_modules& modules, bool has_safe_openssl) {
  std::string path = value;
  try {
    if (value.empty()) detail::refuse("give a soname, such as libxml2.so.2, or a path");
    if (value.find('/') == std::string::npos) path = path_for_name(value, modules);
    module_pointer library = std::make_shared<const module_file>(path);
    const std::string problem = why_not_gated(*library, modules.program().get(), has_safe_openssl);
    if (!problem.empty()) detail::refuse("{}", problem);
    return library;
  } catch (const std::runtime_error& error) {
    detail::refuse("cannot gate {:?}{}: {}", value, path != value ? fmt::format(" ({:?})", path) : "",
                   error.what());
  }
}

void check_layout_can_gate(unsigned layout) {
  if (layout == detail::own_layout) return;
  detail::refuse(
      "--gate needs layout {}, and the program, a --preload file or COMPART_HELPER_DIR has layout {} of "
      "another release of compart. Rebuild that file, or leave out --gate",
      detail::own_layout, layout);
}

}  // namespace compart::cli
