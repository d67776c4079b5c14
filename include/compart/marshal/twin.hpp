#pragma once

#include <map>

#include <compart/marshal/keep.hpp>

// A piece of memory of which both sides have a copy, and the index of a set of those.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// What a library could change here would steer where compart writes.
template <class T>
struct private_allocator {
  using value_type = T;

  private_allocator() = default;
  template <class Other>
  private_allocator(const private_allocator<Other>& /*unused*/) {}  // NOLINT(google-explicit-constructor)

  T* allocate(std::size_t count) {
    const std::size_t size = count * sizeof(T);
    return static_cast<T*>(size <= private_memory::largest ? process().memory->allocate(size)
                                                           : map_private(size).data());
  }
  void deallocate(T* block, std::size_t count) {
    const std::size_t size = count * sizeof(T);
    size <= private_memory::largest ? process().memory->release(block, size)
                                    : os::unmap_guarded({address_of(block), round_up(size, arch::page_size)});
  }
  bool operator==(const private_allocator&) const = default;
};

// What a pointer leads to: bytes, structs, or pointers to rows of bytes.
struct twin_form {
  const record* type = nullptr;  // null unless the structs have pointers
  std::size_t size = 0;
  std::size_t row_size = 0;
  bool has_rows = false;

  [[nodiscard]] bool is_flat() const { return type == nullptr && !has_rows; }
};

struct twin {
  twin_form form;
  const field* what = nullptr;
  word original = 0;  // the application's copy
  library_address view;
  room copy;              // where the library's lies, unless that is its own memory
  loan* loans = nullptr;  // of what the fields lead to
  twin* next_due = nullptr;
  handle_alias owner;  // listed if it has methods
  word marker = 0;
  unsigned visit = 0;
  bool is_librarys = false, is_kept = false;
  bool is_new = true;        // the other side has yet to get its contents
  bool is_attached = false;  // just now, so its functions have to be granted again
  // The copies as of the last crossing. Flat ones are the same, and need only the first.
  std::vector<std::byte, private_allocator<std::byte>> states;

  [[nodiscard]] std::byte* shown() { return states.data(); }
  [[nodiscard]] std::byte* given() { return shown() + form.size; }
  // What one side has now, read once, and what the other is to get.
  [[nodiscard]] std::byte* incoming() { return shown() + 2 * form.size; }
  [[nodiscard]] std::byte* outgoing() { return shown() + 3 * form.size; }

  // Whether a pointer that far into it can stand for the other.
  [[nodiscard]] bool holds(std::size_t offset, const twin_form& part) const {
    return offset <= form.size && part.size <= form.size - offset && part.type == form.type &&
           part.has_rows == form.has_rows && part.row_size == form.row_size &&
           (form.type == nullptr || offset % form.type->size == 0);
  }
};

class twin_index {
 public:
  twin_index() = default;
  twin_index(const twin_index&) = delete;
  twin_index& operator=(const twin_index&) = delete;
  ~twin_index() {
    remove_if([](const twin&) { return true; });
  }

  // Each is null if no twin holds all of it.
  [[nodiscard]] twin* with_original(word start, const twin_form& form) const {
    return find(by_original_, start, form);
  }
  [[nodiscard]] twin* with_view(library_address start, const twin_form& form) const {
    return find(by_view_, start.bits, form);
  }

  [[nodiscard]] const twin* starting_at(library_address start) const {
    const auto found = by_view_.find(start.bits);
    return found != by_view_.end() ? found->second : nullptr;
  }

  twin& add(const field& what, const twin_form& form, word original, library_address view) {
    twin& added = *make_private<twin>();
    added.form = form;
    added.what = &what;
    added.original = original;
    added.view = view;
    added.states.resize(std::max<std::size_t>(form.size, 1) * (form.is_flat() ? 1 : 4));
    all_.push_back(&added);
    by_original_[original] = by_view_[view.bits] = &added;
    bytes_held_ += form.size + sizeof(twin);
    return added;
  }

  template <class Match>
  void remove_if(Match match) {
    std::erase_if(all_, [&](twin* each) { return match(*each) && (remove(*each), true); });
  }

  [[nodiscard]] std::span<twin* const> all() const { return all_; }
  [[nodiscard]] std::size_t bytes_held() const { return bytes_held_; }

 private:
  using map = std::map<word, twin*, std::less<>, private_allocator<std::pair<const word, twin*>>>;

  static twin* find(const map& twins, word start, const twin_form& form) {
    auto after = twins.upper_bound(start);
    if (after == twins.begin()) return nullptr;
    const auto& [its_start, candidate] = *--after;
    return candidate->holds(start - its_start, form) ? candidate : nullptr;
  }

  static void unlist(map& twins, word start, const twin& ended) {
    if (const auto found = twins.find(start); found != twins.end() && found->second == &ended)
      twins.erase(found);
  }

  void remove(twin& ended) {
    ended.owner.unlist();
    unlist(by_original_, ended.original, ended);
    unlist(by_view_, ended.view.bits, ended);
    bytes_held_ -= ended.form.size + sizeof(twin);
    destroy_list(ended.loans);
    ended.copy.give_back();
    if (ended.is_librarys && !ended.what->means.is_given_away) std::free(bytes_at(ended.original));
    explicit_bzero(ended.states.data(), ended.states.size());
    destroy_private(&ended);
  }

  std::vector<twin*, private_allocator<twin*>> all_;
  map by_original_, by_view_;
  std::size_t bytes_held_ = 0;
};

// From the first byte that differs to the last, in whole words. Its begin is an offset.
inline address_range differing_part(const std::byte* one, const std::byte* other, std::size_t size) {
  if (std::memcmp(one, other, size) == 0) return {};
  constexpr std::size_t stride = 64;
  std::size_t first = 0, end = size;
  while (first + stride <= size && __builtin_memcmp(one + first, other + first, stride) == 0) first += stride;
  while (end - first >= stride && __builtin_memcmp(one + end - stride, other + end - stride, stride) == 0)
    end -= stride;
  while (first + sizeof(word) <= size && load_word(one + first) == load_word(other + first))
    first += sizeof(word);
  while (end - first >= sizeof(word) &&
         load_word(one + end - sizeof(word)) == load_word(other + end - sizeof(word)))
    end -= sizeof(word);
  return {first, std::min(round_up(end, sizeof(word)), size) - first};
}

// Copies to `to` the bytes in which `now` differs from `before`, in groups of `unit`, and brings that up to
// date.
inline void copy_changes(std::byte* to, const std::byte* now, std::byte* before, std::size_t size,
                         std::size_t unit = 1) {
  const address_range part = differing_part(now, before, size);
  for (std::size_t offset = part.begin; offset < part.end(); offset += unit) {
    const std::size_t count = std::min(unit, size - offset);
    if (unit == 1 ? now[offset] != before[offset] : std::memcmp(now + offset, before + offset, count) != 0)
      std::copy_n(now + offset, count, to + offset);
  }
  std::memcpy(before + part.begin, now + part.begin, part.size);
}

}  // namespace compart::detail
#pragma GCC visibility pop
