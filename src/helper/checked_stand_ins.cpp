#include "checked_stand_ins.hpp"

namespace compart::detail::remote {
namespace {

constexpr std::size_t most_stand_ins = 512, largest_stand_in = std::size_t{1} << 20;
constexpr std::byte padding_byte{0xC7};

}  // namespace

bool checked_stand_ins::stand_in::is_overrun() const {
  return std::any_of(copy.bytes + size, copy.bytes + copy.size,
                     [](std::byte each) { return each != padding_byte; });
}

bool checked_stand_ins::has_room_for(std::size_t size, std::size_t arena_capacity) const {
  const os::locked lock{mutex_};
  return size <= largest_stand_in &&
         live_.size() < std::min(most_stand_ins, arena_capacity / (16 * largest_stand_in));
}

void checked_stand_ins::add(const stand_in& made) {
  std::fill(made.copy.bytes + made.size, made.copy.bytes + made.copy.size, padding_byte);
  const os::locked lock{mutex_};
  live_.insert_or_assign(made.copy.address.bits, made);
}

std::optional<checked_stand_ins::stand_in> checked_stand_ins::remove(library_address block) {
  const os::locked lock{mutex_};
  const auto found = live_.extract(block.bits);
  return found.empty() ? std::nullopt : std::optional{found.mapped()};
}

}  // namespace compart::detail::remote
