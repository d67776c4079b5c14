#include "windows.hpp"

#include "../claims.hpp"
#include "../exception_table.hpp"

namespace compart::detail {
namespace {

constexpr std::size_t short_reach = 128, longest_window = 64;

[[gnu::no_sanitize_address]] word distance_at(const void* place) {
  std::int32_t distance = 0;
  __builtin_memcpy(&distance, place, sizeof distance);
  return static_cast<word>(distance);
}

// From the address to the end of its segment. Empty if the file has nothing there.
address_range rest_of_segment(const os::elf_module& module, word address) {
  address_range found;
  module.for_each_segment_with(PF_R, [&](address_range each) {
    if (each.contains(address)) found = {address, each.end() - address};
  });
  return found;
}

void choose(const window& added, std::vector<window>& chosen) {
  std::erase_if(chosen, [&](const window& each) { return each.range.overlaps(added.range); });
  chosen.push_back(added);
}

bool can_be_moved(const decoded_instruction& one) try {
  assembler{}.move(one);
  return true;
} catch (const std::runtime_error&) {
  return false;
}

}  // namespace

branch_targets::branch_targets(const os::elf_module& module)
    : extent_{module.extent()}, is_target_(extent_.size) {
  module.for_each_segment_with(PF_X, [&](address_range segment) {
    const std::string code = code_claims::first_bytes_of(segment);
    for (std::size_t offset = 2; offset + 4 <= code.size(); ++offset) {
      const auto* before = reinterpret_cast<const std::uint8_t*>(&code[offset - 2]);
      const word target = segment.begin + offset + 4 + distance_at(&code[offset]);
      const bool is_lea = before[0] == 0x8D && (before[1] & 0xC7) == 0x05;
      if (is_lea || (before[1] & 0xFE) == 0xE8 || (before[0] == 0x0F && (before[1] & 0xF0) == 0x80))
        add(target);
      if (is_lea && target % 4 == 0) add_table(target, module);
      if (module.base() == 0) add(distance_at(&code[offset]));
    }
  });
  module.for_each_segment_with(PF_R, [&](address_range data) { add_pointers(data); });
}

void branch_targets::add(word address) {
  if (extent_.contains(address)) is_target_[address - extent_.begin] = true;
}

[[gnu::no_sanitize_address, gnu::no_sanitize_thread]] void branch_targets::add_pointers(address_range data) {
  for (word place = round_up(data.begin, sizeof(word)); place + sizeof(word) <= data.end();
       place += sizeof(word))
    add(*reinterpret_cast<const volatile word*>(place));
}

void branch_targets::add_table(word table, const os::elf_module& module) {
  const address_range rest =
      (module.protection_at(table) & PROT_WRITE) == 0 ? rest_of_segment(module, table) : address_range{};
  for (word place = table; place + 4 <= rest.end() && place < table + (64 << 10); place += 4) {
    const word target = table + distance_at(bytes_at(place));
    if ((module.protection_at(target) & PROT_EXEC) == 0) return;
    add(target);
  }
}

window_finder::window_finder(const os::elf_module& module, const branch_targets& targets, word address,
                             const unwound_function& function)
    : targets_{targets} {
  // With no unwind data, nothing says where the instructions before it start.
  const address_range known =
      function.code.size != 0 ? function.code : address_range{address, 2 * short_reach};
  bytes_ = code_claims::first_bytes_of(
      {known.begin, std::min(known.size + 32, rest_of_segment(module, known.begin).size)});
  code_ = {known.begin, bytes_};
  try {
    for (word next = known.begin; next < code_.end(); next = instructions_.back().end()) {
      const decoded_instruction read{code_, next};
      if (next >= known.end() && !read.is_padding()) break;
      instructions_.push_back(read);
      if (read.is_direct_branch()) add_entry(read.branch_target());
    }
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): what follows is not used
  }
  if (function.code.size == 0 || instructions_.empty() || instructions_.back().end() < known.end()) {
    const word first = address - std::min(short_reach + 2, address - module.extent().begin);
    for (word place = first; place + 1 < code_.end(); ++place) {
      if (rest_of_segment(module, place).size < 2) continue;
      const auto* pair = reinterpret_cast<const std::int8_t*>(place);
      if ((pair[0] & 0xF0) == 0x70 || (pair[0] & 0xF4) == 0xE0)
        add_entry(place + 2 + static_cast<word>(pair[1]));
    }
  }
  if (function.exception_table != 0) {
    const address_range table = rest_of_segment(module, function.exception_table);
    for (const auto& each :
         exception_table{{{reinterpret_cast<const char*>(table.begin), table.size}, table.begin}, known.begin}
             .sites)
      add_entry(each.landing_pad);
  }
}

void window_finder::add_entry(word address) {
  if (address - code_.begin < code_.bytes.size()) entries_.insert(address);
}

window window_finder::window_from(std::size_t first, word least_end,
                                  const std::vector<window>& chosen) const {
  window made{{instructions_[first].address, 0}, {}};
  bool has_ended = false;
  for (std::size_t index = first; made.range.end() < least_end; ++index) {
    if (index == instructions_.size()) return {};
    const decoded_instruction& next = instructions_[index];
    const bool is_entered =
        index != first && (entries_.contains(next.address) || targets_.has(next.address) ||
                           instructions_[index - 1].is_call() || (has_ended && !next.is_padding()));
    if (is_entered || !can_be_moved(next)) return {};
    for (const window& other : chosen) {
      if (!other.range.contains(next.address)) continue;
      if (other.range.begin < made.range.begin || other.island != 0) return {};
      least_end = std::max(least_end, other.range.end());
    }
    if (!has_ended) made.instructions.push_back(next);
    has_ended |= next.is_last();
    made.range.size += next.length;
  }
  return made;
}

// A window that is longer than its own jump has room for another.
bool window_finder::add_island(window small, word lowest, word highest, std::vector<window>& chosen) const {
  for (std::size_t index = 0; index < instructions_.size(); ++index) {
    const word start = instructions_[index].address;
    small.island = std::max(start + jump_size, lowest);
    const auto is_in_the_way = [&](const window& each) {
      return address_range{each.island, jump_size}.overlaps({small.island, jump_size});
    };
    while (std::ranges::any_of(chosen, is_in_the_way)) ++small.island;
    if (small.island > highest || small.island - start > longest_window) continue;
    const window host = window_from(index, small.island + jump_size, chosen);
    if (host.range.size == 0 || host.range.overlaps(small.range)) continue;
    choose(host, chosen);
    choose(small, chosen);
    return true;
  }
  return false;
}

void window_finder::cover(word address, std::vector<window>& chosen) const {
  const auto found = std::ranges::find(instructions_, address, &decoded_instruction::address);
  if (found == instructions_.end()) refuse("no instruction starts there");
  assembler{}.move(*found);
  const auto has_it = [&](const window& each) {
    return std::ranges::find(each.instructions, address, &decoded_instruction::address) !=
           each.instructions.end();
  };
  if (std::ranges::any_of(chosen, has_it)) return;
  const auto position = static_cast<std::size_t>(found - instructions_.begin());
  for (const std::size_t size : {jump_size, std::size_t{2}}) {
    for (std::size_t first = position;
         first <= position && address - instructions_[first].address < longest_window; --first) {
      const word start = instructions_[first].address;
      const window made = window_from(first, std::max(start + size, found->end()), chosen);
      if (!has_it(made)) continue;
      if (size == jump_size) return choose(made, chosen);
      if (add_island(made, start + 2 - short_reach, start + 1 + short_reach, chosen)) return;
    }
  }
  // Of a short jump it has room for the first byte, and the next instruction's serves as the distance.
  window made = window_from(position, found->end(), chosen);
  const std::string_view next = code_.from(found->end());
  const auto leaves_next = [&](const window& each) { return !each.range.contains(found->end()); };
  if (has_it(made) && found->length == 1 && !next.empty() && std::ranges::all_of(chosen, leaves_next)) {
    const word island = address + 2 + static_cast<word>(static_cast<std::int8_t>(next[0]));
    made.range.size = 2;
    if (add_island(made, island, island, chosen)) return;
  }
  refuse("there is no room for a jump, since branches lead to the instructions round it. Use one of those");
}

}  // namespace compart::detail
