#pragma once

#include <map>
#include <memory>

#include <compart/marshal/arguments.hpp>
#include <compart/marshal/guarded_block.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The application's copy of a piece of an isolated library's memory.
struct mirror {
  std::unique_ptr<std::byte, void (*)(void*)> unguarded{nullptr, std::free};
  guarded_block guarded;
  std::byte* bytes = nullptr;
  std::size_t size = 0, capacity = 0;
  const field* what = nullptr;
  library_address source;
  bool is_writable = false;
  bool is_applications = false;  // to free, so its original is ours to free
  std::size_t digest = 0;        // of what the library has; zero if that is not known

  [[nodiscard]] std::size_t present_digest() const {
    return std::hash<std::string_view>{}(bytes_in(bytes, size)) | 1;
  }
};

// What one pointer from a library leads to. A copy is never freed while its group lives, so no answer of the
// library's can make a pointer dangle that the application holds.
class mirror_group {
 public:
  // Its bytes are null if there is no memory.
  mirror& place_for(const field& described, library_address source, std::size_t size, const char* function) {
    mirror& place = mirrors_[{source.bits, &described}];
    // One more, so that a text in it always ends.
    if (place.capacity <= size) {
      const std::size_t capacity = place.bytes == nullptr ? size + 1 : std::bit_ceil(size + 1);
      if (place.bytes != nullptr) outgrown_.push_back(std::exchange(place, {}));
      const bool has_length = described.means.is == kind::buffer || described.means.is == kind::record;
      if (has_length && guards_left != 0) place.guarded = guarded_block{capacity - 1, function, described};
      if (place.guarded.pages().size != 0) {
        --guards_left;
      } else {
        place.unguarded.reset(static_cast<std::byte*>(std::calloc(capacity, 1)));
      }
      place.capacity = capacity;
      bytes_held += capacity + sizeof place;
    }
    place.bytes = place.guarded.pages().size != 0 ? bytes_at(place.guarded.pages().end() - size)
                                                  : place.unguarded.get();
    place.size = size;
    place.what = &described;
    place.source = source;
    return place;
  }

  // In a block that the application's own hook gave for it, and may be given back directly.
  mirror& place_in(std::byte* block, const field& described, library_address source, std::size_t size) {
    mirror& place = mirrors_[{source.bits, &described}];
    place.bytes = block;
    place.size = size;
    place.what = &described;
    place.source = source;
    return place;
  }

  void give_to_application() {
    if (std::exchange(is_given, true)) return;
    for (auto& [key, each] : mirrors_) {
      (void)each.unguarded.release();
      each.is_applications = true;
      each.is_writable = false;
    }
  }

  // For those that the application has taken over and not given back to be freed, and their array. Of other
  // parts it is not known whether the library still frees them.
  template <class Visit>
  void for_each_given_row(Visit visit) {
    if (what->means.behind != indirection::array) return;
    for (auto& [key, each] : mirrors_) {
      if (std::exchange(each.is_applications, false)) visit(each.source);
    }
  }

  // Null unless one starts there.
  [[nodiscard]] mirror* starting_at(word address) {
    mirror* found = holding(address);
    return found != nullptr && address_of(found->bytes) == address ? found : nullptr;
  }

  // Null unless the address is in one of them.
  // One copy may end where another starts, so ask for the ends only once none has been found.
  [[nodiscard]] mirror* holding(word address, bool counts_end = false) {
    for (auto& [key, each] : mirrors_) {
      const std::size_t offset = address - address_of(each.bytes);
      if (each.bytes != nullptr && (offset < each.size || offset == (counts_end ? each.size : 0)))
        return &each;
    }
    return nullptr;
  }

  // Only what has changed, which shows that the application takes it to be alive. `callback` is the one
  // whose arguments these are, or null.
  void export_changes(library_memory& memory, const siblings* callback) {
    for (auto& [key, each] : mirrors_) {
      if (!each.is_writable) continue;
      const amount& used = each.what->means.used_length;
      if (callback != nullptr && used.is_set() && each.what->name == nullptr) {
        memory.write(*each.what, each.source,
                     bytes_in(each.bytes, std::min(each.size, callback->size(*each.what, used))), false);
      } else if (const std::size_t now = each.present_digest(); std::exchange(each.digest, now) != now) {
        memory.write(*each.what, each.source, bytes_in(each.bytes, each.size), false);
      }
    }
  }

  const field* what = nullptr;
  library_address root_source;
  word root = 0;
  std::size_t bytes_held = 0;
  bool is_given = false, ends_at_reset = false;
  // A tree or an image would use up the kernel's mappings, so only its first parts get a guard page.
  std::size_t guards_left = 16;

 private:
  std::map<std::pair<word, const field*>, mirror> mirrors_;
  std::vector<mirror> outgrown_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
