#include "item.hpp"

#include <fmt/ranges.h>

#include <compart/os/demangled.hpp>

namespace compart::diff {

bool by_address::operator()(const item* left, const item* right) const {
  return std::pair{left->range.begin, left->is} < std::pair{right->range.begin, right->is};
}

std::string demangled(std::string_view name) {
  const std::string whole{name};
  // A symbol may hold any bytes.
  const std::string quoted = fmt::format("{:?}", detail::demangled{whole.c_str(), true}.c_str());
  return quoted.substr(1, quoted.size() - 2);
}

std::string names_of(const item_set& items) {
  constexpr std::size_t most = 8;
  std::vector<std::string> names;
  for (const item* each : items) {
    if (names.size() < most) names.push_back(each->name());
  }
  return fmt::format("{}{}", fmt::join(names, ", "),
                     items.size() > most ? fmt::format(" and {} more", items.size() - most) : "");
}

std::string item::name() const {
  return is == kind::anonymous ? fmt::format("the data at {:#x}", range.begin) : demangled(symbol_name());
}

const item::part* item::part_at(word address) const {
  const part* found = nullptr;
  for (const part& each : parts) {
    if (each.range.contains(address)) return &each;
    if (each.range.end() == address) found = &each;
  }
  return found;
}

std::size_t item::position_of(word address) const {
  const part* within = part_at(address);
  if (within == nullptr) return SIZE_MAX;
  const auto start_of = [&](const part* one) {
    return one != parts.data() + parts.size() ? code.data() + one->first_instruction
                                              : code.data() + code.size();
  };
  return static_cast<std::size_t>(
      std::ranges::lower_bound(start_of(within), start_of(within + 1), address, {}, &instruction::address) -
      code.data());
}

}  // namespace compart::diff
