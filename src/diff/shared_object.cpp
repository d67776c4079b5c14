// Writes a patch's image as an ELF file.

#include <dwarf.h>

#include "patch_image.hpp"

namespace compart::diff {
namespace {

using detail::round_down;
using detail::round_up;
using detail::arch::page_size;

template <class Value>
void put(std::string& bytes, const Value& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// What the loader needs to find the imports.
class dynamic_tables {
 public:
  explicit dynamic_tables(patch_image& image) : image_{image} {}

  // Returns the dynamic section.
  address_range write() {
    for (const std::string& each : image_.source.needed) entries_.push_back({DT_NEEDED, {text(each)}});
    if (!image_.source.search_path.empty())
      entries_.push_back({DT_RUNPATH, {text(image_.source.search_path)}});
    write_relocations();
    // For backtraces. No chain of the hash table has them, so no lookup finds them.
    for (const auto& [name, range] : image_.functions)
      add_symbol({text(name), ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, 1, 0, range.size},
                 destination{.value = range.begin});
    for (const auto& [name, address] : image_.exports)
      let_lookups_find(add_symbol({text(name), ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, 1, 0, 0},
                                  destination{.value = address}));
    write_versions();
    write_symbols();
    add_table(DT_STRTAB, texts_);
    entries_.insert(entries_.end(), {{DT_STRSZ, {texts_.size()}}, {DT_FLAGS, {DF_BIND_NOW}}, {DT_NULL, {}}});
    const word start = image_.append(bytes_of(entries_), PF_R | PF_W);
    for (const auto& [index, address] : tables_)
      image_.fix(start + index * sizeof(Elf64_Dyn) + offsetof(Elf64_Dyn, d_un), plan::form::absolute64, 0,
                 {.value = address});
    return {start, bytes_of(entries_).size()};
  }

 private:
  Elf64_Word text(const std::string& added) {
    const auto offset = static_cast<Elf64_Word>(texts_.size());
    texts_.append(added.c_str(), added.size() + 1);
    return offset;
  }

  word add_table(Elf64_Sxword tag, std::string_view bytes) {
    entries_.push_back({tag, {}});
    return tables_[entries_.size() - 1] = image_.append(bytes, PF_R);
  }

  std::size_t add_symbol(const Elf64_Sym& entry, const std::optional<destination>& value) {
    if (value) values_[symbols_.size()] = *value;
    symbols_.push_back(entry);
    version_numbers_.push_back(VER_NDX_GLOBAL);
    chains_.push_back(0);
    return symbols_.size() - 1;
  }

  void let_lookups_find(std::size_t index) {
    chains_[index] = std::exchange(bucket_, static_cast<Elf64_Word>(index));
  }

  std::size_t symbol_for(const patch_image::import& wanted) {
    const elf_symbol& symbol = *wanted.symbol;
    std::size_t& index = indices_[&symbol];
    if (index != 0) return index;
    const int binding = symbol.binding == STB_WEAK && !symbol.is_defined ? STB_WEAK : STB_GLOBAL;
    index = add_symbol({text(symbol.name), static_cast<unsigned char>(ELF64_ST_INFO(binding, symbol.type)), 0,
                        static_cast<Elf64_Half>(wanted.unless_found ? 1 : SHN_UNDEF), 0, symbol.range.size},
                       wanted.unless_found);
    if (wanted.unless_found) let_lookups_find(index);
    if (symbol.version.empty()) return index;
    Elf64_Half& number = versions_[symbol.provider][symbol.version];
    version_numbers_[index] = number = number != 0 ? number : ++last_version_;
    return index;
  }

  void write_relocations() {
    std::vector<Elf64_Rela> all;
    for (const auto& [place, each] : image_.imports)
      all.push_back({0, ELF64_R_INFO(symbol_for(each), each.type), static_cast<Elf64_Sxword>(each.addend)});
    if (all.empty()) return;
    word entry = add_table(DT_RELA, bytes_of(all));
    entries_.insert(entries_.end(),
                    {{DT_RELASZ, {bytes_of(all).size()}}, {DT_RELAENT, {sizeof(Elf64_Rela)}}});
    for (const auto& [place, each] : image_.imports)
      image_.fix(std::exchange(entry, entry + sizeof(Elf64_Rela)), plan::form::absolute64, 0,
                 {.value = place});
  }

  void write_versions() {
    if (versions_.empty()) return;
    std::string bytes;
    for (const auto& [file, wanted] : versions_) {
      const auto size =
          static_cast<Elf64_Word>(sizeof(Elf64_Verneed) + wanted.size() * sizeof(Elf64_Vernaux));
      put(bytes, Elf64_Verneed{VER_NEED_CURRENT, static_cast<Elf64_Half>(wanted.size()), text(file),
                               sizeof(Elf64_Verneed), file != versions_.rbegin()->first ? size : 0});
      for (const auto& [name, number] : wanted) {
        put(bytes, Elf64_Vernaux{static_cast<Elf64_Word>(elf_hash(name.c_str())), 0, number, text(name),
                                 name != wanted.rbegin()->first ? Elf64_Word{sizeof(Elf64_Vernaux)} : 0});
      }
    }
    add_table(DT_VERNEED, bytes);
    entries_.push_back({DT_VERNEEDNUM, {versions_.size()}});
    add_table(DT_VERSYM, bytes_of(version_numbers_));
  }

  void write_symbols() {
    const word start = add_table(DT_SYMTAB, bytes_of(symbols_));
    entries_.push_back({DT_SYMENT, {sizeof(Elf64_Sym)}});
    for (const auto& [index, value] : values_)
      image_.fix(start + index * sizeof(Elf64_Sym) + offsetof(Elf64_Sym, st_value), plan::form::absolute64, 0,
                 value);
    chains_.insert(chains_.begin(), {1, static_cast<Elf64_Word>(symbols_.size()), bucket_});
    add_table(DT_HASH, bytes_of(chains_));
  }

  patch_image& image_;
  std::vector<Elf64_Dyn> entries_;
  std::map<std::size_t, word> tables_;  // by the entry that has the address
  std::string texts_ = std::string(1, '\0');
  std::vector<Elf64_Sym> symbols_{1};
  std::map<std::size_t, destination> values_;
  std::map<const elf_symbol*, std::size_t> indices_;
  std::vector<Elf64_Word> chains_{0};
  Elf64_Word bucket_ = 0;
  std::vector<Elf64_Half> version_numbers_{VER_NDX_LOCAL};
  std::map<std::string, std::map<std::string, Elf64_Half>> versions_;
  Elf64_Half last_version_ = VER_NDX_GLOBAL;
};

// .eh_frame_hdr, by which unwinders find a function's rules.
address_range write_index_of_frames(patch_image& image) {
  std::vector<std::int32_t> table(3 + 2 * image.frames.size());
  const word start = image.append(bytes_of(table), PF_R);
  table = {1 | (DW_EH_PE_pcrel | DW_EH_PE_sdata4) << 8 | DW_EH_PE_udata4 << 16 |
               (DW_EH_PE_datarel | DW_EH_PE_sdata4) << 24,
           static_cast<std::int32_t>(image.frames.begin()->second - (start + 4)),
           static_cast<std::int32_t>(image.frames.size())};
  for (const auto& [code, entry] : image.frames)
    table.insert(table.end(),
                 {static_cast<std::int32_t>(code - start), static_cast<std::int32_t>(entry - start)});
  image.write(start, bytes_of(table));
  return {start, bytes_of(table).size()};
}

// Their offsets count from the first one's.
std::vector<Elf64_Phdr> segments_of(const patch_image& image) {
  std::vector<Elf64_Phdr> all;
  word offset = 0;
  for (const auto& [address, page] : image.pages) {
    const Elf64_Phdr last = all.empty() ? Elf64_Phdr{} : all.back();
    if (all.empty() || last.p_vaddr + last.p_memsz != address || last.p_flags != page.flags ||
        (last.p_filesz != last.p_memsz && !page.bytes.empty()))
      all.push_back({PT_LOAD, page.flags, offset, address, 0, 0, 0, page_size});
    all.back().p_memsz += page_size;
    all.back().p_filesz += page.bytes.size();
    offset += page.bytes.size();
  }
  return all;
}

word offset_of(const std::vector<Elf64_Phdr>& segments, word address) {
  const Elf64_Phdr& within = *std::ranges::find_if(
      segments, [&](const Elf64_Phdr& each) { return address - each.p_vaddr < each.p_memsz; });
  return within.p_offset + (address - within.p_vaddr);
}

}  // namespace

std::string note_of(std::string_view owner, Elf64_Word type, std::string_view content) {
  std::string bytes;
  put(bytes,
      Elf64_Nhdr{static_cast<Elf64_Word>(owner.size() + 1), static_cast<Elf64_Word>(content.size()), type});
  bytes.append(owner).resize(round_up(bytes.size() + 1, 4));
  bytes.append(content).resize(round_up(bytes.size(), 4));
  return bytes;
}

std::string as_shared_object(patch_image image, const std::string& notes) {
  std::vector<std::pair<Elf64_Word, address_range>> named;
  if (!image.frames.empty()) named.emplace_back(PT_GNU_EH_FRAME, write_index_of_frames(image));
  named.emplace_back(PT_DYNAMIC, dynamic_tables{image}.write());
  const Elf64_Phdr relro = image.source.segment(PT_GNU_RELRO);
  const auto first_sealed = image.pages.lower_bound(round_down(relro.p_vaddr, page_size));
  if (const word end = round_down(relro.p_vaddr + relro.p_memsz, page_size); first_sealed->first < end)
    named.emplace_back(PT_GNU_RELRO, address_range{first_sealed->first, end - first_sealed->first});

  // The notes come last, in a segment of their own, and each header's address is one more fixup.
  std::vector<Elf64_Phdr> headers = segments_of(image);
  const std::size_t count = headers.size() + named.size() + 3;
  const word first_offset = round_up(sizeof(Elf64_Ehdr) + count * sizeof(Elf64_Phdr), page_size);
  for (Elf64_Phdr& each : headers) each.p_offset += first_offset;
  const word origin = image.source.extent().begin;
  std::vector<plan::fixup> fixups;
  const auto add_fixup = [&](word offset, const patch_image::fixup& each) {
    const word value = each.to.value - (each.to.of == plan::base::own ? origin : 0);
    fixups.push_back({offset, each.from - origin, value, each.to.variable, each.as, each.to.of, {}});
  };
  for (const auto& [place, each] : image.fixups) add_fixup(offset_of(headers, place), each);
  const Elf64_Phdr last = headers.back();
  const std::size_t size =
      notes.size() + note_of(plan::note_owner, 0, "").size() + (fixups.size() + count) * sizeof(plan::fixup);
  for (const Elf64_Word type : std::array<Elf64_Word, 2>{PT_LOAD, PT_NOTE})
    headers.push_back({type, PF_R, last.p_offset + last.p_filesz, last.p_vaddr + last.p_memsz, 0, size, size,
                       type == PT_LOAD ? page_size : 4});
  for (const auto& [type, range] : named) {
    const word in_file = type != PT_GNU_RELRO ? range.size : 0;
    headers.push_back({type, PF_R | (type == PT_DYNAMIC ? PF_W : 0U), offset_of(headers, range.begin),
                       range.begin, 0, in_file, range.size, 4});
  }
  headers.push_back({PT_GNU_STACK, PF_R | PF_W, 0, origin, 0, 0, 0, 16});
  for (std::size_t index = 0; index < count; ++index) {
    add_fixup(sizeof(Elf64_Ehdr) + index * sizeof(Elf64_Phdr) + offsetof(Elf64_Phdr, p_vaddr),
              {plan::form::absolute64, origin, {.value = headers[index].p_vaddr}});
    headers[index].p_vaddr -= origin;
  }

  std::string file;
  put(file, Elf64_Ehdr{{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                       ET_DYN,
                       detail::arch::elf_machine,
                       EV_CURRENT,
                       0,
                       sizeof(Elf64_Ehdr),
                       0,
                       0,
                       sizeof(Elf64_Ehdr),
                       sizeof(Elf64_Phdr),
                       static_cast<Elf64_Half>(count),
                       sizeof(Elf64_Shdr),
                       0,
                       0});
  file.append(bytes_of(headers)).resize(first_offset);
  for (const auto& [address, page] : image.pages) file += page.bytes;
  return file + notes +
         note_of(plan::note_owner, static_cast<Elf64_Word>(plan::table::fixups), bytes_of(fixups));
}

}  // namespace compart::diff
