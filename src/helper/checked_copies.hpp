#pragma once

#include <compart/marshal/memory.hpp>

#include "checked_places.hpp"
#include "checked_stand_ins.hpp"
#include "helper.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// One helper's copies under compart check. Each lies alone in a piece of the arena that is otherwise closed,
// and is remembered for a good while after it has been withdrawn. So an address tells which one was meant.
class checked_copies final : public room_owner {
 public:
  struct copy {
    address_range piece, bytes;         // as the helper sees them
    const std::byte* shared = nullptr;  // where we find it
    described_place place;
    wire::page_rights rights = wire::page_rights::closed;
    bool is_withdrawn = false;

    [[nodiscard]] address_range pages() const;
  };

  explicit checked_copies(const std::shared_ptr<helper>& owner) : owner_{owner} {}

  // It is closed to the library so far. Throws `unsupported`.
  room take(std::size_t size, placement where, const field* argument);
  void take_back(const room& lent) const override;

  // Adds the order for the helper, unless the copy has been withdrawn meanwhile.
  void open(const room& lent, described_place place, wire::page_rights rights,
            call_vector<wire::page_order>& orders);
  // A piece may be used again only once the helper has carried out the order to close it.
  call_vector<wire::page_order> orders_to_close();
  void note_carried_out(const call_vector<wire::page_order>& orders);

  // The copy whose piece the address is in, or just after.
  [[nodiscard]] std::optional<copy> copy_near(word address) const;
  // Those that the library still has.
  [[nodiscard]] call_vector<copy> synced_structs() const;

  checked_stand_ins stand_ins;

 private:
  address_range take_piece(helper& owner, std::size_t size);

  const std::weak_ptr<helper> owner_;
  // A forked child has other helpers, so it never takes this.
  mutable ordered_mutex mutex_{lock_rank::translation};
  mutable call_map<word, copy> copies_;  // by the start of the piece
  mutable call_vector<wire::page_order> to_close_;
  call_map<std::size_t, call_deque<word>> closed_;  // by size, and the oldest first
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
