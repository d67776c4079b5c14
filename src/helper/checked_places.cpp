#include "checked_places.hpp"

#include <atomic>

namespace compart::detail::remote {
namespace {

// Returns the entry with that key, which it may add. Null if the table is full.
template <class Entry, std::size_t Count>
Entry* entry_for(Entry (&table)[Count], word key) {
  const std::size_t first = key * 0x9E37'79B9'7F4A'7C15 >> 40;
  for (std::size_t step = 0; step < Count; ++step) {
    Entry& each = table[(first + step) % Count];
    if (word held = 0; each.key.compare_exchange_strong(held, key) || held == key) return &each;
  }
  return nullptr;
}

struct known_signature {
  std::atomic<word> key;
  std::atomic<bool> is_callback;

  [[nodiscard]] const signature* type() const { return reinterpret_cast<const signature*>(key.load()); }
};
known_signature known_signatures[8'192];

const known_signature* signature_with(const field* argument) {
  for (const known_signature& each : known_signatures) {
    const signature* type = each.type();
    if (type != nullptr && (argument == &type->result ||
                            type->parameters.any([&](const field& item) { return &item == argument; })))
      return &each;
  }
  return nullptr;
}

struct recent_pointers {
  std::atomic<word> key;
  std::atomic<const field*> argument, what;
  std::atomic<word> values[16];
  std::atomic<std::size_t> count, last_use;

  [[nodiscard]] bool holds(word value) const {
    return std::ranges::any_of(values, [&](word each) { return each == value; });
  }
};
recent_pointers pointers_by_side[2][2'048];
std::atomic<std::size_t> pointers_passed;

}  // namespace

os::text<320> described_place::name() const {
  os::text<320> text;
  if (what->name != nullptr) text.add("the field {} of ", what->name);
  if (argument->name != nullptr) return text.add("a synced struct"), text;
  argument->index == no_sibling ? text.add("the result")
                                : text.add("parameter {}", static_cast<int>(argument->index));
  if (const known_signature* owner = signature_with(argument))
    text.add(" of {}{}", owner->is_callback ? "the callback " : "", owner->type()->name);
  return text;
}

void remember_signature(const signature& type, bool is_callback) {
  if (known_signature* entry = entry_for(known_signatures, address_of(&type)))
    entry->is_callback = is_callback;
}

void remember_raw_pointer(given_by side, const raw_pointer& passed) {
  constexpr word lowest = 0x1'0000;
  const bool may_be_address = passed.value >= lowest && passed.value >> arch::address_bits == 0;
  if (passed.value == 0 || !(may_be_address || passed.place.what->means.is == kind::user_data)) return;
  const word key = address_of(passed.place.argument) ^ address_of(passed.place.what) << 17;
  recent_pointers* entry = entry_for(pointers_by_side[static_cast<int>(side)], key);
  if (entry == nullptr) return;
  entry->last_use = ++pointers_passed;
  if (entry->holds(passed.value)) return;
  entry->argument = passed.place.argument;
  entry->what = passed.place.what;
  entry->values[entry->count++ % std::size(entry->values)] = passed.value;
}

std::optional<raw_pointer> raw_pointer_near(given_by side, word address) {
  // free looks just before a block, and vector code rounds down. A helper reads whole pages for us.
  const word before = address % arch::page_size == 0 ? arch::page_size : 64, after = word{1} << 20;
  std::optional<raw_pointer> nearest;
  word least = after;
  std::size_t its_use = 0;
  for (const recent_pointers& each : pointers_by_side[static_cast<int>(side)]) {
    for (const word value : each.values) {
      const word distance = value - address <= before ? value - address : address - value;
      if (value == 0 || distance > least || (distance == least && each.last_use <= its_use)) continue;
      its_use = each.last_use;
      least = distance;
      nearest = {{each.argument, each.what}, value};
    }
  }
  return nearest;
}

std::optional<raw_pointer> unkept_user_data(word value) {
  const recent_pointers* latest = nullptr;
  for (const recent_pointers& each : pointers_by_side[static_cast<int>(given_by::application)]) {
    if (!each.holds(value)) continue;
    const shape &means = each.what.load()->means, &through = each.argument.load()->means;
    if (means.is == kind::user_data && !means.is_kept && !through.is_kept && through.is != kind::handle &&
        (latest == nullptr || each.last_use > latest->last_use))
      latest = &each;
  }
  if (latest == nullptr) return std::nullopt;
  return raw_pointer{{latest->argument, latest->what}, value};
}

}  // namespace compart::detail::remote
