#include "declarations.hpp"

#include <compart/runtime/helpers.hpp>
#include <map>
#include <unordered_map>

#include "runtime_types.hpp"

namespace compart::cli {
namespace {

[[noreturn]] void refuse_as_damaged() { detail::refuse("its constants are damaged"); }

// A module's data as it would be if it were loaded at address zero.
class module_data {
 public:
  explicit module_data(const module_file& module) : module_{module} {
    module.elf().for_each_relocation([&](const Elf64_Rela& each, std::string_view, const Elf64_Sym& symbol) {
      relocated_[each.r_offset] = symbol.st_value + static_cast<Elf64_Addr>(each.r_addend);
    });
  }

  template <class T>
  [[nodiscard]] T value_at(Elf64_Addr address) const {
    const std::string_view bytes = module_.elf().loaded_from(address);
    if (bytes.size() < sizeof(T)) refuse_as_damaged();
    T value;
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  // A packed relocation leaves the address in place, and so does a program without PIE.
  [[nodiscard]] Elf64_Addr pointer_at(Elf64_Addr address) const {
    const auto found = relocated_.find(address);
    return found != relocated_.end() ? found->second : value_at<Elf64_Addr>(address);
  }

  [[nodiscard]] std::vector<Elf64_Addr> pointers_in(std::string_view section_name,
                                                    std::size_t spacing) const {
    const Elf64_Shdr section = module_.elf().section_named(section_name);
    std::vector<Elf64_Addr> pointers;
    for (std::size_t offset = 0; offset < section.sh_size; offset += spacing)
      pointers.push_back(pointer_at(section.sh_addr + offset));
    return pointers;
  }

  // The const char* that lies at the address.
  [[nodiscard]] const char* text_at(Elf64_Addr address) const {
    const Elf64_Addr text = pointer_at(address);
    if (text == 0) return nullptr;
    const std::string_view bytes = module_.elf().loaded_from(text);
    if (bytes.find('\0') == std::string_view::npos) refuse_as_damaged();
    return bytes.data();
  }

 private:
  const module_file& module_;
  std::unordered_map<Elf64_Addr, Elf64_Addr> relocated_;
};

// Where offsetof cannot go.
std::size_t offset_in(const auto& whole, const auto& field) {
  return detail::address_of(&field) - detail::address_of(&whole);
}

bool has_own_layout(const module_file& module) {
  return detail::layout_of(module.path().c_str()) == detail::own_layout;
}

// Zero if it has none. Its note holds the distance.
Elf64_Addr address_of_module_page(const module_file& module, const module_data& data) {
  const Elf64_Shdr note = module.elf().section_named(".note.compart");
  constexpr std::size_t before_content = sizeof(Elf64_Nhdr) + sizeof "compart";
  if (note.sh_size < before_content + sizeof(std::int32_t)) return 0;
  const Elf64_Addr content = note.sh_addr + before_content;
  return content + static_cast<Elf64_Addr>(data.value_at<std::int32_t>(content));
}

}  // namespace

std::vector<declared_library> libraries_declared_in(const module_file& module) {
  using detail::call_site, detail::library_declaration, detail::wrapped_function;
  if (!has_own_layout(module)) return {};
  const module_data data{module};
  const auto name_at = [&](Elf64_Addr address) {
    const char* name = data.text_at(address);
    if (name == nullptr) refuse_as_damaged();
    return name;
  };
  // Each source file that includes a wrapper repeats its pointers.
  std::map<Elf64_Addr, declared_library> by_address;
  for (const Elf64_Addr each : data.pointers_in("compart_libraries", sizeof(Elf64_Addr))) {
    // The application's patchable functions have no soname.
    if (const char* soname = data.text_at(each + offsetof(library_declaration, soname)))
      by_address[each] = {name_at(each + offsetof(library_declaration, name)), soname};
  }
  for (const Elf64_Addr each : data.pointers_in("compart_functions", sizeof(detail::listed_function))) {
    const auto library = by_address.find(data.pointer_at(each + offsetof(wrapped_function, declared_in)));
    if (library == by_address.end()) continue;
    const Elf64_Addr gate = each + sizeof(wrapped_function), symbol = gate + sizeof(Elf64_Addr);
    library->second.functions.push_back(
        {name_at(each + offsetof(wrapped_function, site) + offsetof(call_site, function)),
         data.pointer_at(gate) != data.pointer_at(symbol)});
  }
  std::vector<declared_library> libraries;
  for (auto& [address, library] : by_address) libraries.push_back(std::move(library));
  return libraries;
}

std::optional<settings> settings_declared_in(const module_file& module) {
  if (!has_own_layout(module)) return {};
  const module_data data{module};
  const Elf64_Addr page = address_of_module_page(module, data);
  const detail::module_page sample;
  const Elf64_Addr start = page != 0 ? data.pointer_at(page + offset_in(sample, sample.settings_in_code)) : 0;
  if (start == 0) return {};
  settings found;
  const auto read = [&](auto&... texts) { ((texts = data.text_at(start + offset_in(found, texts))), ...); };
  read(found.backend, found.access, found.on_violation, found.allow_ungated, found.time_limit,
       found.memory_limit);
  for (library_settings& each : found.libraries) read(each.name, each.backend, each.on_violation);
  found.forbid_weakening = data.value_at<char>(start + offset_in(found, found.forbid_weakening)) != 0;
  return found;
}

bool includes_compart(const module_file& module) { return detail::layout_of(module.path().c_str()) != 0; }

}  // namespace compart::cli
