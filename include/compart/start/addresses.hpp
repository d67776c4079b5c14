#pragma once

#include <compart/start/imports.hpp>

// A module that takes the address of a function gets its stub's, and may give that to the library, which may
// compare it with its own idea of the address: libxml2 does, with xmlParserError. So the library is made to
// use the stub's too. Everything here needs the registry's mutex.

#pragma GCC visibility push(hidden)
namespace compart::detail {

class address_sharer {
 public:
  address_sharer(const library& owner, const os::dynamic_symbols& exports)
      : owner_{owner}, named_{*owner.named}, exports_{exports} {}
  address_sharer(const address_sharer&) = delete;
  address_sharer& operator=(const address_sharer&) = delete;
  ~address_sharer() {
    if (pages_.size != 0) os::unmap_guarded(pages_);
  }

  [[gnu::cold]] void note_addresses_taken_by(const os::dynamic_symbols& user) {
    user.for_each_import([&](const os::dynamic_symbols::import& imported) {
      const named_function* function = named_.behind(imported.target());
      if (function == nullptr || function->is_address_shared || arch::may_be_lazy(*imported.relocation))
        return;
      if (pages_.size == 0) pages_ = os::map_guarded(named_.functions.size() * sizeof(wanted));
      wanted* const place = std::lower_bound(list(), list() + count_, function->target, comes_before);
      if (place != list() + count_ && place->target == function->target) return;
      std::copy_backward(place, list() + count_, list() + count_ + 1);
      *place = {function->target, imported.target()};
      ++count_;
    });
  }

  [[gnu::cold]] void share() {
    if (count_ == 0) return;
    // What the library has stored by now would no longer match its code.
    may_change_ = !has_been_called(owner_.compartment);
    exports_.module().for_each_segment_with(PF_X, [&](address_range code) { share_in_code(code); });
    exports_.module().for_each_segment_with(PF_W, [&](address_range data) { share_in_data(data); });
    const os::unsealed writable{named_.pages.data(), named_.pages.size};
    for (const wanted& each : std::span{list(), count_})
      const_cast<named_function*>(named_.behind(each.stub))->is_address_shared = true;
    if (left_alone_ == nullptr || !is_news(address_of(&named_), 0)) return;
    os::say(
        "{} has its own address for {}, and the program has the gate's, so it will find that they differ. "
        "{}.",
        owner_.name, left_alone_,
        may_change_ ? "Its code cannot be changed here"
                    : "Load the module that takes the address before the library's first call");
  }

 private:
  struct wanted {
    word target, stub;
  };
  static bool comes_before(const wanted& each, word target) { return each.target < target; }
  [[nodiscard]] wanted* list() const { return reinterpret_cast<wanted*>(pages_.begin); }

  // Zero unless it is one of those that were noted.
  [[nodiscard]] word stub_for(word target) const {
    if (target < list()[0].target || target > list()[count_ - 1].target) return 0;
    const wanted* found = std::lower_bound(list(), list() + count_, target, comes_before);
    return found->target == target ? found->stub : 0;
  }

  void share_in_code(address_range code) {
    arch::for_each_address_taken(code.data(), code.size, [&](std::byte* place) {
      std::int32_t distance = 0;
      std::memcpy(&distance, place, sizeof distance);
      const word from = address_of(place) + sizeof distance,
                 stub = stub_for(from + static_cast<word>(distance));
      if (stub == 0) return;
      distance = static_cast<std::int32_t>(stub - from);
      if (!may_change_ || from + static_cast<word>(distance) != stub ||
          !os::change_code(place, &distance, sizeof distance))
        left_alone_ = named_.behind(stub)->site.function;
    });
  }

  [[gnu::no_sanitize_address]] void share_in_data(address_range data) {
    const address_range for_calls = exports_.slots_for_calls();
    os::module_writer writer{exports_.module()};
    for (word address = round_up(data.begin, sizeof(word)); address + sizeof(word) <= data.end();
         address += sizeof(word)) {
      auto* const place = reinterpret_cast<word*>(address);
      const word stub = for_calls.contains(address) ? 0 : stub_for(*place);
      if (stub != 0 && may_change_) writer.store(place, stub);
      if (stub != 0 && !may_change_) left_alone_ = named_.behind(stub)->site.function;
    }
  }

  const library& owner_;
  const named_exports& named_;
  const os::dynamic_symbols& exports_;
  address_range pages_;  // of what is wanted, by target
  std::size_t count_ = 0;
  bool may_change_ = false;
  const char* left_alone_ = nullptr;
};

}  // namespace compart::detail
#pragma GCC visibility pop
