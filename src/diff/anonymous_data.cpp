// Data that no symbol names, and pointers that no relocation marks.

#include "build.hpp"
#include "decoding.hpp"

namespace compart::diff {
namespace {

// Up to its zero, if all its units could be characters.
std::optional<std::size_t> size_of_text(std::string_view bytes, std::size_t unit) {
  for (std::size_t size = 0; size + unit <= bytes.size(); size += unit) {
    std::uint32_t character = 0;
    std::memcpy(&character, &bytes[size], unit);
    if (character == 0) return size;
    if (character < '\a' || (character > '\r' && character < ' ' && character != '\033') ||
        character > 0x1FFFF)
      break;
  }
  return std::nullopt;
}

}  // namespace

std::string_view build::content(const item& data) const {
  const std::string_view bytes = file.bytes(data.range);
  return bytes.substr(0, bytes.find_last_not_of('\0') + 1);
}

std::optional<std::string_view> build::text_at(word address) const {
  const elf_section* section = file.section_at(address);
  if (section == nullptr || section->is_writable) return std::nullopt;
  const std::string_view bytes = file.bytes({address, section->range.end() - address});
  const std::optional<std::size_t> size = size_of_text(bytes, 1);
  return size ? std::optional{bytes.substr(0, *size)} : std::nullopt;
}

bool build::is_text(const item& data) const {
  const std::optional<std::string_view> text = text_at(data.range.begin);
  return data.references.empty() && text && !text->empty() && text->size() == content(data).size();
}

bool build::looks_like_address(word value) const {
  if (is_round(value)) {
    // The first variable of a segment, or one that is aligned to a page.
    const item* found = named_at(value);
    return found != nullptr && found->range.begin == value && value % 100'000 != 0 && value % 0x1'0000 != 0;
  }
  constexpr word near = 256;
  const item *within = named_at(value), *before = data_before(value), *after = data_after(value);
  if (within != nullptr &&
      (within->is_code() || value - within->range.begin < near || within->range.end() - value < near))
    return true;
  const elf_section* section = file.section_at(value);
  return (section != nullptr && !section->is_writable) || markers_.contains(value) ||
         (before != nullptr && value - before->range.end() < near) ||
         (after != nullptr && after->range.begin - value < near);
}

bool build::may_point_to(word address, const item* user) const {
  const item* found = named_at(address);
  if (found != nullptr && found->is_code()) {
    if (found->range.begin == address) return true;
    const std::size_t position = found->position_of(address);
    return (user == nullptr || user == found) && position < found->code.size() &&
           found->code[position].address == address;
  }
  const item* before = named_at(address - 1);
  const elf_section* section = file.section_at(address);
  return (section != nullptr && section->holds_data()) || markers_.contains(address) ||
         (before != nullptr && (user == nullptr || !before->is_code())) ||
         (data_after(address) != nullptr && data_after(address)->range.begin - address < 0x100);
}

void build::drop_numbers(item& function) const {
  std::erase_if(function.references, [&](const reference& each) {
    return each.may_be_number && !may_point_to(each.target, &function);
  });
  for (instruction& each : function.code) each.first_reference = each.reference_count = 0;
  for (std::size_t index = function.references.size(); index-- != 0;) {
    instruction& owner = function.code[function.references[index].instruction];
    owner.first_reference = static_cast<std::uint32_t>(index);
    ++owner.reference_count;
  }
}

void build::guess_pointers() {
  for (const elf_section& section : file.sections) {
    if (!section.holds_data() || section.type == SHT_NOBITS || section.name == ".got.plt") continue;
    for (word place = detail::round_up(section.range.begin, sizeof(word));
         place + sizeof(word) <= section.range.end(); place += sizeof(word)) {
      if (const word value = file.word_at(place); value != 0 && may_point_to(value, nullptr))
        pointers_.try_emplace(place, reference{.place = place, .target = value, .may_be_number = true});
    }
  }
}

void build::add_anonymous_data() {
  std::map<word, anonymous_use> starts;
  const auto note = [&](const reference& made) {
    const elf_section* section = file.section_at(made.target);
    if (section == nullptr || !section->holds_data() || named_at(made.target) != nullptr) return;
    if (section->is_writable && markers_.contains(made.target)) return;
    anonymous_use& use = starts[made.target];
    use.is_address_taken |= made.takes_address() || made.is_for == reference::use::branch;
    use.size = std::max<std::size_t>(use.size, made.size);
  };
  for (const item& each : items) std::ranges::for_each(each.references, note);
  for (const item& each : items) {
    for (const reference& made : each.references) {
      if (is_table_of_distances(each, made)) add_distances(made.target, starts);
    }
  }
  for (const auto& [place, each] : pointers_) note(each);
  for (auto each = starts.cbegin(); each != starts.cend(); ++each)
    add(item::kind::anonymous, {each->first, extent_of(each, starts)});
  for (const item& each : items) add_jump_tables(each);
}

// With PIE, clang turns a table of strings into one of their distances from it.
void build::add_distances(word table, const std::map<word, anonymous_use>& starts) {
  const item* named = named_at(table);
  const auto next = starts.upper_bound(table);
  const elf_section* section = file.section_at(table);
  if (section == nullptr || section->is_writable || !section->holds_data()) return;
  const word end = named != nullptr
                       ? named->range.end()
                       : std::min(next != starts.end() ? next->first : ~word{0}, section->range.end());
  for (word place = table; place + 4 <= end && named_at(place) == named; place += 4) {
    const word target = table + static_cast<word>(static_cast<std::int32_t>(file.word_at(place)));
    if (file.section_at(target) == nullptr || !file.section_at(target)->holds_data() ||
        (target >= table && target <= place))
      break;
    pointers_[place] = {place, table, target, reference::form::relative32};
  }
}

// Nothing says where it ends, so it is taken to go on until something else surely starts.
std::size_t build::extent_of(std::map<word, anonymous_use>::const_iterator start,
                             const std::map<word, anonymous_use>& all) const {
  const word address = start->first;
  if (!start->second.is_address_taken) return start->second.size;
  word end = file.section_at(address)->range.end();
  const std::string_view bytes = file.bytes({address, end - address});
  const bool is_pointer = pointers_.contains(address);
  // One string may be the tail of another.
  const std::size_t narrow = is_pointer ? 0 : size_of_text(bytes, 1).value_or(0);
  const std::size_t wide = narrow == 1 ? size_of_text(bytes, sizeof(wchar_t)).value_or(0) : 0;
  if (const auto named = named_.upper_bound(address); named != named_.end())
    end = std::min(end, named->first);
  const bool is_string = !is_pointer && size_of_text(bytes, 1).has_value();
  for (auto next = std::next(start); next != all.end() && next->first < end; ++next) {
    if (next->first > address + std::max(narrow, wide) && (is_string || next->second.is_address_taken))
      return next->first - address;
  }
  return end - address;
}

// Its entries count from its start.
void build::add_jump_tables(const item& function) {
  const auto is_computed_jump = [](const instruction& each) {
    return each.goes == instruction::flow::jump && each.reference_count == 0;
  };
  if (std::ranges::none_of(function.code, is_computed_jump)) return;
  const auto is_in_code = [&](word address) {
    return file.section_at(address) != nullptr && file.section_at(address)->is_code;
  };
  for (const reference& each : function.references) {
    const auto table = each.takes_address() ? anonymous_.find(each.target) : anonymous_.end();
    if (table == anonymous_.end()) continue;
    address_range& range = table->second->range;
    // Its bytes may have looked like a string that goes on.
    const word end =
        std::next(table) != anonymous_.end() ? std::min(range.end(), std::next(table)->first) : range.end();
    std::vector<reference> entries;
    bool leads_into_function = false;
    for (word place = range.begin; place + 4 <= end; place += 4) {
      const word target = range.begin + static_cast<word>(static_cast<std::int32_t>(file.word_at(place)));
      if (!is_in_code(target) && !is_in_code(target - 1)) break;
      const bool is_inside = named_at(target) == &function;
      leads_into_function |= is_inside;
      // A case that cannot happen leads to wherever the compiler had got to.
      entries.push_back(
          {place, range.begin, is_inside ? target : function.range.begin, reference::form::relative32});
    }
    if (!leads_into_function) continue;
    range.size = 4 * entries.size();
    for (const reference& entry : entries) pointers_[entry.place] = entry;
  }
}

void build::add_references(item& data) const {
  // The end of a long string, with the padding after it, can look like a small number.
  const bool is_string = text_at(data.range.begin).value_or("").size() >= sizeof(word);
  for (auto each = pointers_.lower_bound(data.range.begin);
       each != pointers_.end() && data.range.contains(each->first); ++each) {
    const reference& found = each->second;
    if (found.may_be_number) {
      const item* target = target_of(data, found);
      const bool is_label = target != nullptr && target->is_code() && target->range.begin != found.target;
      if (is_string || target == nullptr || (is_label && !data.users.contains(target))) continue;
    }
    data.references.push_back(found);
  }
}

}  // namespace compart::diff
