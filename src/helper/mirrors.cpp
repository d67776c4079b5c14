#include "mirrors.hpp"

#include <bit>
#include <compart/handles/constants.hpp>

namespace compart::detail::remote {
namespace {

std::size_t size_to_terminator(conversation& talk, const record& type, word source) {
  constexpr std::size_t most = std::size_t{1} << 20;
  for (std::size_t size = type.size; size < most; size += type.size) {
    word first = 0;
    talk.read(&first, source + size - type.size, type.fields.items[0].type.size);
    if (first == 0) return size;
  }
  bad_result("its array of {} does not end", type.name);
}

std::size_t size_of(conversation& talk, const field& what, word source, const siblings& around) {
  const shape& means = what.means;
  if (means.length.from == amount::source::terminator) return size_to_terminator(talk, *means.layout, source);
  return means.is == kind::record ? means.layout->size : around.size(what, means.length);
}

bool has_pointers(const shape& means) {
  return means.holds_own_type || (means.has_record && means.layout->fields.pointers != 0);
}

}  // namespace

mirror& mirror_group::place_for(const field& described, word source, std::size_t size,
                                std::size_t least_capacity) {
  mirror& place = mirrors_[{source, &described}];
  // One more, so that a string in it always ends.
  if (place.capacity <= size) {
    if (place.bytes != nullptr) outgrown_.emplace_back().bytes.swap(place.bytes);
    place.capacity = std::max(outgrown_.empty() ? size + 1 : std::bit_ceil(size + 1), least_capacity);
    place.bytes.reset(static_cast<std::byte*>(std::calloc(place.capacity, 1)));
    if (place.bytes == nullptr)
      bad_result("{} has {} bytes, which is more than can be had", label(described).c_str(), size);
    bytes_held += place.capacity + sizeof place;
  }
  place.size = size;
  place.source = source;
  return place;
}

const mirror* mirror_group::holding(word address) const {
  for (const auto& [key, each] : mirrors_) {
    if (address - each.address() <= each.size) return &each;
  }
  return nullptr;
}

// Only what has changed, which shows that the application takes it to be alive.
void mirror_group::write_back_changes(conversation& talk) {
  for (auto& [key, each] : mirrors_) {
    if (!each.is_writable) continue;
    if (const std::size_t now = each.present_digest(); std::exchange(each.digest, now) != now)
      talk.write(each.source, each.bytes.get(), each.size);
  }
}

void puller::charge(std::size_t size) {
  if (size > budget_ || budget_ - size < sizeof(mirror))
    bad_result("what it gave is larger than COMPART_MEMORY_LIMIT allows");
  budget_ -= size + sizeof(mirror);
}

word puller::pull(const field& what, word source, const siblings& around) try {
  const word copy = what.means.behind == indirection::array ? pull_array(what, source, around)
                                                            : pull_element(what, source, around, nullptr);
  while (!unread_.empty()) {
    const unread_structs next = unread_.back();
    unread_.pop_back();
    read_structs(next);
  }
  return copy;
} catch (const breach& found) {
  // Only by its fault, since the helper may have memory of its own at the same address.
  if (found.kind != violation_kind::safe_access) throw;
  refuse_pointer_into_safe(what, found.address);
}

// `own_type` is that of the struct that holds the pointer, if one does.
word puller::pull_element(const field& what, word source, const siblings& around, const record* own_type) {
  const shape& means = what.means;
  if (source == 0) return 0;

  if (is_text(means.is)) {
    const std::string text = talk_.read_text(source, budget_);
    talk_.followers.expect_text(what, source, text);
    charge(text.size());
    mirror& place = group_.place_for(what, source, text.size(), 0);
    return address_of(std::memcpy(place.bytes.get(), text.c_str(), text.size() + 1));
  }
  if (means.is != kind::buffer && means.is != kind::record && means.is != kind::allocation)
    throw unsupported{fmt::format("{} is a kind of pointer that cannot be copied", label(what).c_str())};
  const std::size_t size = size_of(talk_, what, source, around);
  if (size == words::unknown_length && means.lasts == lifetime::callers)
    throw unsupported{fmt::format("the length of {} is not known", label(what).c_str())};
  charge(size);
  // Programs index libpng's palettes by any byte, whatever their length.
  const bool is_table = what.means.behind == indirection::yields && own_type == nullptr;
  mirror& place = group_.place_for(what, source, size, is_table ? 256 * std::size_t{what.element.size} : 0);
  if (has_pointers(means)) {
    unread_.push_back({means.holds_own_type ? own_type : means.layout, &place});
  } else if (flows_in(means.way) || means.is == kind::record) {
    if (means.lasts == lifetime::callers) talk_.inspect(source, size);
    talk_.read(place.bytes.get(), source, size);
    talk_.followers.expect_bytes(what, source, 0, bytes_in(place.bytes.get(), size));
  }
  place.is_writable = flows_out(means.way) && !has_pointers(means);
  place.digest = place.is_writable && flows_in(means.way) ? place.present_digest() : 0;
  return place.address();
}

word puller::pull_array(const field& what, word source, const siblings& around) {
  const bool is_counted = what.means.array_length.from != amount::source::terminator;
  const std::size_t count = is_counted ? around.count(what.means.array_length) : SIZE_MAX;
  std::vector<word> elements;
  while (elements.size() < count && (is_counted || elements.empty() || elements.back() != 0)) {
    charge(sizeof(word));
    const word element = talk_.read_word(source + elements.size() * sizeof(word));
    talk_.followers.expect_pointer(what, source, elements.size() * sizeof(word), element);
    elements.push_back(pull_element(what, element, around, nullptr));
  }
  // Under a key of its own, since a row may start where the array does.
  static constexpr field pointers{};
  mirror& place = group_.place_for(pointers, source, elements.size() * sizeof(word), 0);
  std::copy(elements.begin(), elements.end(), reinterpret_cast<word*>(place.bytes.get()));
  return place.address();
}

// Each is made whole before it is stored, since the application may hold the place already.
void puller::read_structs(const unread_structs& next) {
  const record& type = *next.type;
  const word source = next.place->source;
  std::byte* const target = next.place->bytes.get();
  std::vector<std::byte> one(type.size);
  for (std::size_t offset = 0, size = next.place->size; offset + type.size <= size; offset += type.size) {
    talk_.read(one.data(), source + offset, type.size);
    talk_.followers.expect_structs(type, source, offset, bytes_in(one.data(), type.size));
    const siblings around{type.fields.items, one.data()};
    for (const field& item : type.fields) {
      if (item.type.is != type_facts::category::pointer) continue;
      const word pointer = item.means.is != kind::opaque ? around.pointer(item) : 0;
      const word copy = item.means.behind == indirection::array && pointer != 0
                            ? pull_array(item, pointer, around)
                            : pull_element(item, pointer, around, &type);
      if (pointer == 0 && item.means.is == kind::buffer && item.means.holds_own_type &&
          around.count(item.means.length) != 0)
        bad_result("{} is null, and its length is not zero", label(item).c_str());
      store_word(&one[item.offset], copy);
    }
    std::copy(one.begin(), one.end(), target + offset);
  }
}

word puller::pull_constant(conversation& talk, const field& what, word source, const siblings& around) {
  constexpr std::size_t budget = std::size_t{1} << 20, most_tables = 256;
  mirror_group copied;
  if (has_pointers(what.means) || what.means.behind == indirection::array) {
    ordered_mutex& mutex = sole_mutex<lock_rank::constants>();
    static auto& tables = *new std::map<std::pair<const field*, word>, mirror_group>;
    const std::pair key{&what, source - talk.peer->library_base};
    const auto known_root = [&] { return tables.contains(key) ? tables[key].root : 0; };
    if (const os::locked lock{mutex}; known_root() != 0) return known_root();
    copied.root = puller{talk, copied, budget}.pull(what, source, around);
    const os::locked lock{mutex};
    if (tables.size() == most_tables) bad_result("it has given too many different constants");
    return tables.try_emplace(key, std::move(copied)).first->second.root;
  }
  const mirror& flat = *copied.holding(puller{talk, copied, budget}.pull(what, source, around));
  const word copy = lasting_copy({flat.address(), flat.size + (is_text(what.means.is) ? 1 : 0)});
  if (copy == 0) bad_result("it has given too many different constants");
  return copy;
}

word puller::pull_owned(conversation& talk, const field& what, word source, const siblings& around) {
  if (has_pointers(what.means) || what.means.behind == indirection::array)
    throw unsupported{fmt::format("{} is the caller's to free, and holds pointers", label(what).c_str())};
  mirror_group copied;
  const mirror* flat = copied.holding(puller{talk, copied, memory_limit()}.pull(what, source, around));
  talk.followers.ask_for(wire::service::release, source);
  talk.ask_for(wire::service::release, source);
  return address_of(const_cast<mirror*>(flat)->bytes.release());
}

}  // namespace compart::detail::remote
