#include "elf_input.hpp"

#include <gelf.h>

#include <compart/live/elf_file.hpp>
#include <compart/os/elf_module.hpp>
#include <filesystem>
#include <map>

namespace compart::diff {
namespace {

constexpr Elf64_Word packed_relocations = 19;  // SHT_RELR, which older headers lack

template <class Entry>
std::span<const Entry> entries_of(Elf_Scn* section) {
  const Elf_Data* data = section != nullptr ? elf_getdata(section, nullptr) : nullptr;
  if (data == nullptr || data->d_buf == nullptr) return {};
  return {static_cast<const Entry*>(data->d_buf), data->d_size / sizeof(Entry)};
}

std::string text_in(Elf* elf, std::size_t table, std::size_t offset) {
  const char* text = elf_strptr(elf, table, offset);
  return text != nullptr ? text : "";
}

elf_symbol symbol_from(std::string name, const Elf64_Sym& entry) {
  return {std::move(name),
          {},
          {},
          {},
          {entry.st_value, entry.st_size},
          ELF64_ST_TYPE(entry.st_info),
          ELF64_ST_BIND(entry.st_info),
          entry.st_shndx != SHN_UNDEF && entry.st_shndx != SHN_ABS};
}

}  // namespace

elf_input::elf_input(std::string file, const std::string& debug_folder) : path{std::move(file)} {
  try {
    open(debug_folder);
    read_sections();
    read_symbols();
  } catch (const std::runtime_error& error) {
    refuse("cannot use {:?}: {}", path, error.what());
  }
}

void elf_input::open(const std::string& debug_folder) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error))
    refuse("{}", error ? error.message() : "it is not a regular file");
  // libdw's own list, after the folder that was given.
  debug_path_ = (debug_folder.empty() ? "" : std::filesystem::absolute(debug_folder).string() + ":") +
                ":.debug:/usr/lib/debug";
  debug_path_pointer_ = debug_path_.data();
  callbacks_ = {nullptr, dwfl_standard_find_debuginfo, dwfl_offline_section_address, &debug_path_pointer_};
  session_.reset(dwfl_begin(&callbacks_));
  const std::string whole_path = std::filesystem::canonical(path);
  module_ = dwfl_report_elf(session_.get(), "", whole_path.c_str(), -1, 0, true);
  if (module_ == nullptr) refuse("{}", dwfl_errmsg(-1));
  dwfl_report_end(session_.get(), nullptr, nullptr);
  Dwarf_Addr bias = 0;
  elf_ = dwfl_module_getelf(module_, &bias);
  std::size_t size = 0;
  const char* start = elf_rawfile(elf_, &size);
  if (start == nullptr) refuse("{}", elf_errmsg(-1));
  content_ = {start, size};

  const Elf64_Ehdr* header = elf64_getehdr(elf_);
  if (header == nullptr || (header->e_type != ET_EXEC && header->e_type != ET_DYN))
    refuse("it is not an x86-64 executable or shared library");
  const detail::elf_file checked{content_, true};
  has_fixed_address = header->e_type == ET_EXEC;
  is_library = checked.is_library();
  if (!is_library) start_up_code.push_back(header->e_entry);
  segments.assign(elf64_getphdr(elf_), elf64_getphdr(elf_) + header->e_phnum);
  if (segment(PT_DYNAMIC).p_type != PT_DYNAMIC)
    refuse("it is linked statically, so it can have no control server");
  build_id = checked.build_id();
  soname = checked.soname();
  for (const std::string_view each : checked.dynamic_texts(DT_NEEDED)) needed.emplace_back(each);
  for (const Elf64_Sxword tag : {DT_RPATH, DT_RUNPATH}) {
    for (const std::string_view each : checked.dynamic_texts(tag)) search_path = each;
  }
  if (const word first = checked.dynamic_entry(DT_INIT)) start_up_code.push_back(first);
  if ((checked.dynamic_entry(DT_FLAGS) & DF_TEXTREL) != 0)
    refuse("the loader changes its code. Build it with -fPIC");
}

void elf_input::read_sections() {
  std::size_t names = 0;
  elf_getshdrstrndx(elf_, &names);
  const Elf64_Phdr relro = segment(PT_GNU_RELRO);
  std::multimap<Elf64_Word, Elf_Scn*> by_type;
  for (Elf_Scn* each = nullptr; (each = elf_nextscn(elf_, each)) != nullptr;) {
    const Elf64_Shdr* header = elf64_getshdr(each);
    if (header == nullptr) refuse("{}", elf_errmsg(-1));
    const std::string name = text_in(elf_, names, header->sh_name);
    if (const auto text = name == ".comment" ? entries_of<char>(each) : std::span<const char>{};
        !text.empty())
      is_from_clang = std::string_view{text.data(), text.size()}.find("clang") != std::string_view::npos;
    if ((header->sh_flags & SHF_ALLOC) == 0 || (header->sh_flags & SHF_TLS) != 0 || header->sh_size == 0)
      continue;
    const bool is_sealed =
        header->sh_addr - relro.p_vaddr < relro.p_memsz || name == ".data.rel.ro" || name == ".got";
    sections.push_back({name,
                        {header->sh_addr, header->sh_size},
                        header->sh_type,
                        (header->sh_flags & SHF_EXECINSTR) != 0,
                        (header->sh_flags & SHF_WRITE) != 0 && !is_sealed});
    if (sections.back().is_code && header->sh_type == SHT_NOBITS)
      refuse("it is a debug file, with no code. Give the file that it belongs to");
    by_type.emplace(header->sh_type, each);
  }
  if (sections.empty()) refuse("it has no sections");
  std::ranges::sort(sections, {}, [](const elf_section& each) { return each.range.begin; });
  const auto first = [&](Elf64_Word type) {
    return by_type.contains(type) ? by_type.find(type)->second : nullptr;
  };
  read_dynamic_symbols(first(SHT_DYNSYM));
  read_versions(first(SHT_GNU_versym), first(SHT_GNU_verneed));
  for (const auto& [type, each] : by_type) {
    if (type == SHT_RELA) read_relocations(each);
    if (type == packed_relocations)
      read_packed_relocations({elf64_getshdr(each)->sh_addr, elf64_getshdr(each)->sh_size});
  }
}

void elf_input::read_dynamic_symbols(Elf_Scn* section) {
  for (const Elf64_Sym& each : entries_of<Elf64_Sym>(section))
    dynamic_symbols.push_back(
        symbol_from(text_in(elf_, elf64_getshdr(section)->sh_link, each.st_name), each));
}

void elf_input::read_versions(Elf_Scn* numbers, Elf_Scn* wanted) {
  if (wanted == nullptr) return;
  std::map<Elf64_Half, std::pair<std::string, std::string>> versions;
  Elf_Data* data = elf_getdata(wanted, nullptr);
  const std::size_t names = elf64_getshdr(wanted)->sh_link;
  GElf_Verneed file{};
  for (Elf64_Word place = 0; gelf_getverneed(data, static_cast<int>(place), &file) != nullptr;
       place += file.vn_next) {
    GElf_Vernaux version{};
    for (Elf64_Word next = place + file.vn_aux;
         gelf_getvernaux(data, static_cast<int>(next), &version) != nullptr; next += version.vna_next) {
      versions[version.vna_other] = {text_in(elf_, names, version.vna_name),
                                     text_in(elf_, names, file.vn_file)};
      if (version.vna_next == 0) break;
    }
    if (file.vn_next == 0) break;
  }
  const auto listed = entries_of<Elf64_Half>(numbers);
  for (std::size_t index = 0; index < std::min(listed.size(), dynamic_symbols.size()); ++index)
    std::tie(dynamic_symbols[index].version, dynamic_symbols[index].provider) = versions[listed[index]];
}

void elf_input::read_relocations(Elf_Scn* section) {
  for (const Elf64_Rela& each : entries_of<Elf64_Rela>(section)) {
    const std::size_t index = ELF64_R_SYM(each.r_info);
    if (index != 0 && index >= dynamic_symbols.size()) refuse("its relocations are damaged");
    relocations.push_back({each.r_offset, static_cast<Elf64_Word>(ELF64_R_TYPE(each.r_info)),
                           index != 0 ? &dynamic_symbols[index] : nullptr, static_cast<word>(each.r_addend)});
  }
}

// An even entry is an address, and an odd one has a bit for each of the next 63 words.
void elf_input::read_packed_relocations(address_range table) {
  const auto add = [&](word place) {
    relocations.push_back({place, R_X86_64_RELATIVE, nullptr, word_at(place)});
  };
  word last = 0;
  for (word place = table.begin; place < table.begin + bytes(table).size(); place += sizeof(word)) {
    const word entry = word_at(place);
    if (entry % 2 == 0) add(last = entry);
    for (unsigned bit = 1; entry % 2 != 0 && bit < 64; ++bit) {
      last += sizeof(word);
      if ((entry >> bit & 1) != 0) add(last);
    }
  }
}

void elf_input::read_symbols() {
  std::string file;
  bool has_files = false;
  const int count = dwfl_module_getsymtab(module_);
  for (int index = 1; index < count; ++index) {
    GElf_Sym entry{};
    GElf_Addr address = 0;
    const char* name = dwfl_module_getsym_info(module_, index, &entry, &address, nullptr, nullptr, nullptr);
    if (name == nullptr) continue;
    elf_symbol added = symbol_from(name, entry);
    if (added.type == STT_FILE) file = detail::os::file_name(name);
    has_files |= added.type == STT_FILE || (added.binding == STB_LOCAL && added.type == STT_OBJECT);
    // Linkers make hidden symbols local, and list them under any file.
    if (added.binding == STB_LOCAL && GELF_ST_VISIBILITY(entry.st_other) == STV_DEFAULT) added.file = file;
    if (added.is_defined && added.type != STT_SECTION && !added.name.empty())
      symbols.push_back(std::move(added));
  }
  if (!has_files)
    refuse(
        "it is stripped, and no debug file was found for it. Give the build from before strip, or use "
        "--debug-dir");
}

std::string_view elf_input::bytes(address_range range) const {
  for (const Elf64_Phdr& each : segments) {
    const word offset = range.begin - each.p_vaddr;
    if (each.p_type == PT_LOAD && offset < each.p_filesz)
      return content_.substr(each.p_offset + offset, std::min(range.size, each.p_filesz - offset));
  }
  return {};
}

word elf_input::word_at(word address) const {
  word value = 0;
  bytes({address, sizeof value}).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

const elf_section* elf_input::section_at(word address) const {
  const auto after = std::ranges::upper_bound(sections, address, {},
                                              [](const elf_section& each) { return each.range.begin; });
  return after != sections.begin() && after[-1].range.contains(address) ? &after[-1] : nullptr;
}

const elf_section* elf_input::section_named(std::string_view name) const {
  const auto found = std::ranges::find(sections, name, &elf_section::name);
  return found != sections.end() ? &*found : nullptr;
}

Elf64_Phdr elf_input::segment(Elf64_Word type) const {
  const auto found = std::ranges::find(segments, type, &Elf64_Phdr::p_type);
  return found != segments.end() ? *found : Elf64_Phdr{};
}

address_range elf_input::extent() const { return detail::elf_file{content_, true}.extent(); }

}  // namespace compart::diff
