#include "checked_copies.hpp"

#include <bit>

namespace compart::detail::remote {
namespace {

// A library may start at the far end of a buffer, so the second half of a piece is all guard. The largest
// copies do with the page that the arena leaves after each piece.
constexpr std::size_t smallest_half = std::size_t{32} << 10, largest_half = std::size_t{64} << 20;
// The address space that closed pieces of one size take before the oldest is used again. They take no memory.
constexpr std::size_t quarantine_bytes = std::size_t{256} << 20;

}  // namespace

address_range checked_copies::copy::pages() const {
  const word first = round_down(bytes.begin, arch::page_size);
  return {first, round_up(bytes.end(), arch::page_size) - first};
}

address_range checked_copies::take_piece(helper& owner, std::size_t size) {
  call_deque<word>& closed = closed_[size];
  const region::piece taken = closed.size() > std::max<std::size_t>(quarantine_bytes / size, 1)
                                  ? region::piece{}
                                  : owner.rooms().take(size);
  if (taken.size != 0) return {owner.arena_address + taken.offset, taken.size};
  if (closed.empty()) return {};
  const word oldest = closed.front();
  closed.pop_front();
  return {oldest, size};
}

room checked_copies::take(std::size_t size, placement where, const field* argument) {
  const std::shared_ptr<helper> owner = owner_.lock();
  const std::size_t usable = std::bit_ceil(std::clamp(size, smallest_half, 2 * owner->rooms().capacity()));
  const os::locked lock{mutex_};
  const address_range piece = take_piece(*owner, usable <= largest_half ? 2 * usable : usable);
  if (piece.size == 0)
    throw unsupported{
        fmt::format("there is no shared memory for a copy of {} bytes. {}", size, os::advice_on_mapping())};
  const word start = piece.begin + (where == placement::at_start ? 0 : usable - size);
  std::byte* const shared = owner->rooms().at(start - owner->arena_address);
  copies_[piece.begin] = {piece, {start, size}, shared, {argument, argument}};
  return {shared, {start}, size, 0, this, piece};
}

void checked_copies::take_back(const room& lent) const {
  const std::shared_ptr<helper> owner = owner_.lock();
  if (owner == nullptr || owner->is_over()) return;
  const os::errno_keeper keeper;
  // This also wipes it.
  if (!os::advise({address_of(owner->rooms().at(lent.piece.begin - owner->arena_address)), lent.piece.size},
                  MADV_REMOVE))
    explicit_bzero(lent.bytes, lent.secret_bytes);
  const os::locked lock{mutex_};
  copies_.at(lent.piece.begin).is_withdrawn = true;
  to_close_.push_back({lent.piece.begin, lent.piece.size, wire::page_rights::closed});
}

void checked_copies::open(const room& lent, described_place place, wire::page_rights rights,
                          call_vector<wire::page_order>& orders) {
  const os::locked lock{mutex_};
  copy& known = copies_.at(lent.piece.begin);
  if (known.is_withdrawn) return;
  known.place = place;
  known.rights = rights;
  // The arena may have given out a piece that compart itself had used, which is still open.
  orders.push_back({known.piece.begin, known.piece.size, wire::page_rights::closed});
  if (known.bytes.size != 0) orders.push_back({known.pages().begin, known.pages().size, rights});
}

call_vector<wire::page_order> checked_copies::orders_to_close() {
  const os::locked lock{mutex_};
  return std::exchange(to_close_, {});
}

void checked_copies::note_carried_out(const call_vector<wire::page_order>& orders) {
  const os::locked lock{mutex_};
  for (const wire::page_order& each : orders) closed_[each.size].push_back(each.start);
}

std::optional<checked_copies::copy> checked_copies::copy_near(word address) const {
  const os::locked lock{mutex_};
  const auto after = copies_.upper_bound(address);
  if (after == copies_.begin()) return std::nullopt;
  const copy& found = std::prev(after)->second;
  return address < found.piece.end() + arch::page_size ? std::optional{found} : std::nullopt;
}

call_vector<checked_copies::copy> checked_copies::synced_structs() const {
  call_vector<copy> found;
  const os::locked lock{mutex_};
  for (const auto& [start, each] : copies_) {
    const shape& means = each.place.what->means;
    if (!each.is_withdrawn && means.is_synced && means.has_record && each.bytes.size >= means.layout->size)
      found.push_back(each);
  }
  return found;
}

}  // namespace compart::detail::remote
