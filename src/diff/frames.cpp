// What .eh_frame says of each function.

#include <gelf.h>

#include "build.hpp"
#include "redirect/exception_table.hpp"

namespace compart::diff {
namespace {

using detail::unwind_reader;

struct common_entry {
  unsigned start_encoding = 0, table_encoding = unwind_reader::omitted;
  bool has_extras = false;
  unwind_reader::pointer personality;
};

unwind_reader reader_at(const elf_input& file, word address) {
  return {file.bytes({address, SIZE_MAX}), address};
}

common_entry read_common(const Dwarf_CIE& entry, unwind_reader reader) {
  common_entry read;
  for (const char letter : std::string_view{entry.augmentation}) {
    read.has_extras |= letter == 'z';
    if (letter == 'R') read.start_encoding = reader.byte();
    if (letter == 'L') read.table_encoding = reader.byte();
    if (letter == 'P') read.personality = reader.encoded(reader.byte());
  }
  return read;
}

void add_reference(item& function, const unwind_reader::pointer& read) {
  using enum reference::form;
  if (read.value == 0) return;
  if (read.size != 4 && (read.is_relative || read.size != 8))
    refuse("the unwind data of {} has pointers of a kind that compart does not know", function.name());
  function.references.push_back({read.place, read.place, read.value,
                                 read.is_relative ? relative32
                                 : read.size == 4 ? absolute32
                                                  : absolute64,
                                 reference::use::unwinding, false, sizeof(word)});
}

void add_actions(const elf_input& file, item& function, const detail::exception_table& table, word first) {
  const auto add_type = [&](word number) {
    const auto type = reader_at(file, table.types - number * unwind_reader::size_of(table.type_encoding))
                          .encoded(table.type_encoding);
    function.handlers.push_back(type.value != 0 ? 1 : 0);
    add_reference(function, type);
  };
  std::set<word> seen;
  for (word place = first; place != 0 && seen.insert(place).second;) {
    unwind_reader reader = reader_at(file, place);
    const word filter = reader.number(true), from = reader.place, distance = reader.number(true);
    function.handlers.push_back(filter);
    if (static_cast<std::int64_t>(filter) > 0) add_type(filter);
    if (static_cast<std::int64_t>(filter) < 0) {
      unwind_reader allowed = reader_at(file, table.types - filter - 1);
      while (const word number = allowed.number()) add_type(number);
    }
    place = distance != 0 ? from + distance : 0;
  }
}

void add_handlers(const elf_input& file, item& function, word start, word address) {
  const detail::exception_table table{reader_at(file, address), start};
  // An empty table says that no exception may pass.
  function.handlers.push_back(table.sites.size());
  for (const auto& each : table.sites) {
    function.handlers.insert(function.handlers.end(),
                             {function.position_of(each.calls.begin), function.position_of(each.calls.end()),
                              function.position_of(each.landing_pad)});
    add_actions(file, function, table, each.action);
  }
}

}  // namespace

void read_frames(const elf_input& file, const std::function<item*(address_range)>& function_at) {
  const elf_section* section = file.section_named(".eh_frame");
  if (section == nullptr) return;
  const std::string_view bytes = file.bytes(section->range);
  Elf_Data data{const_cast<char*>(bytes.data()), ELF_T_BYTE, EV_CURRENT, bytes.size(), 0, 1};
  const auto reader_for = [&](const std::uint8_t* place) {
    return reader_at(
        file, section->range.begin + static_cast<word>(reinterpret_cast<const char*>(place) - bytes.data()));
  };
  std::map<Dwarf_Off, common_entry> commons;
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off offset = 0, next = 0;
       dwarf_next_cfi(elf64_getehdr(file.elf())->e_ident, &data, true, offset, &next, &entry) == 0;
       offset = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      commons[offset] = read_common(entry.cie, reader_for(entry.cie.augmentation_data));
      continue;
    }
    const common_entry& common = commons[entry.fde.CIE_pointer];
    unwind_reader reader = reader_for(entry.fde.start);
    const unwind_reader::pointer start = reader.encoded(common.start_encoding);
    const word size = reader.encoded(common.start_encoding & 0x0F).value;
    item* function = size != 0 ? function_at({start.value, size}) : nullptr;
    if (function == nullptr) continue;
    function->frames.emplace_back(start.value, section->range.begin + offset);
    if (!start.is_relative) add_reference(*function, start);
    if (!common.has_extras || common.table_encoding == unwind_reader::omitted) continue;
    reader.number();
    const unwind_reader::pointer table = reader.encoded(common.table_encoding);
    add_reference(*function, common.personality);
    add_reference(*function, table);
    if (table.value != 0) add_handlers(file, *function, start.value, table.value);
  }
}

}  // namespace compart::diff
