// Gates the libraries that --gate names, each as soon as the program has it.

#include "gates.hpp"

#include <compart/start/bind.hpp>

#include "variables.hpp"

namespace compart::detail {
namespace {

// Null if no wrapper's soname matches.
template <class Match>
const library_declaration* find_wrapper(Match matches) {
  const library_declaration* found = nullptr;
  os::for_each_module([&](const os::elf_module& module) {
    const module_page* page = page_of(module);
    if (page == nullptr) return;
    for (const library_declaration* each : libraries_of(*page)) {
      if (each->soname != nullptr && matches(os::file_name(each->soname))) found = each;
    }
  });
  return found;
}

// A wrapper knows more.
bool has_wrapper(std::string_view soname) {
  return find_wrapper([&](std::string_view wrapped) { return wrapped == soname; }) != nullptr;
}

// A wrapper's name wins, so that its settings hold for a wheel's copy too.
const char* lasting_name_for(std::string_view soname) {
  const std::string_view name = name_for_soname(soname);
  const library_declaration* original =
      find_wrapper([&](std::string_view wrapped) { return is_copy_in_wheel(soname, wrapped); });
  if (original == nullptr) return read_only_copy(name);
  os::text<256> renamed;
  renamed.add("{}{}", original->name, name.substr(without_wheels_hash(name).size()));
  return read_only_copy(renamed.c_str());
}

bool is_asked_for(const os::elf_module& module) {
  const std::string_view soname = os::dynamic_symbols{module}.soname();
  return !module.is_executable() && is_gated_by_option(soname) && !has_wrapper(soname) &&
         !is_loaded_by_compart(module);
}

void gate(const os::elf_module& module) {
  const std::string_view soname = os::dynamic_symbols{module}.soname();
  start();
  const looking_at_modules ours;
  prepare_to_bind();
  module.pin();
  library* owner = nullptr;
  {
    const os::locked lock{process().libraries->mutex};
    if (library_at(module.extent()) != nullptr) return;
    // The library's record keeps both texts.
    owner = &register_library({lasting_name_for(soname), read_only_copy(soname), nullptr}, module.extent());
    table_draft{*owner}.publish();
    gate_exports(*owner, false);
  }
  check_coverage(owner);
}

}  // namespace

// compart run has looked at the first program, but not at those that it starts.
void check_program_for_copies() {
  const char* samples = secure_getenv(run_variables::gated_samples);
  if (samples == nullptr) return;
  os::for_each_module([&](const os::elf_module& program) {
    if (!program.is_executable() || page_of(program) != nullptr) return;
    const os::dynamic_symbols symbols{program};
    for (std::string_view list = samples; !list.empty();) {
      const std::string_view item = take_item(list);
      os::text<256> soname, name, shared;
      soname.add("{}", item.substr(0, item.rfind('=')));
      int lead = 0;  // of those that it has over those that it lacks
      for (std::string_view rest = item.substr(item.rfind('=') + 1); !rest.empty();) {
        os::text<256> function;
        function.add("{}", rest.substr(0, rest.find('+')));
        rest.remove_prefix(std::min(rest.size(), function.size() + 1));
        const bool has_it = symbols.exported_function(function.c_str()) != nullptr;
        lead += has_it ? 1 : -1;
        if (has_it && shared.size() == 0) shared = function;
      }
      if (lead < 0 || shared.size() == 0) continue;
      name.add("{}", name_for_soname(soname.c_str()));
      report_copy({name.c_str(), soname.c_str(), false}, shared.c_str(), program.path(), program.base(),
                  "has a copy of its own", "Use a build that is linked to the shared library");
    }
  });
}

void gate_what_is_loaded() {
  if (gated_sonames().empty()) return;
  const looking_at_modules ours;
  os::for_each_module_unlocked([](const os::elf_module& module) { return is_asked_for(module); },
                               [](const os::elf_module& module, void* /*handle*/) { gate(module); });
}

// Each module's first initialiser calls this if anything defines it, for the sake of gprof. That is before
// any constructor can call the library, or keep the address of one of its functions.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] void __gmon_start__() {
  if (gated_sonames().empty()) return;
  if (const os::elf_module caller = os::module_containing(__builtin_return_address(0));
      caller.found() && is_asked_for(caller))
    gate(caller);
}

}  // namespace compart::detail
