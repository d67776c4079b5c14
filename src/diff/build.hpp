#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>

#include "item.hpp"

namespace compart::diff {

// As numbers in source code tend to be, and addresses do not.
inline bool is_round(word value) { return value % 1'000 == 0 || (value + 1) % 0x1000 <= 1; }

// One of the two builds, divided into items.
class build {
 public:
  build(const std::string& path, const std::string& debug_folder);

  // What a reference to the address is taken for at first sight. Null if nothing is there.
  [[nodiscard]] const item* item_at(word address) const;
  // The same, but the end of a function's own code is its own.
  [[nodiscard]] const item* target_of(const item& user, const reference& made) const;
  // It is a table for a computed goto, or a switch.
  [[nodiscard]] bool holds_labels(const item& data) const;
  // The nearest named data that ends at or before the address, and that starts after it.
  [[nodiscard]] const item* data_before(word address) const;
  [[nodiscard]] const item* data_after(word address) const;
  // The function that it calls or jumps to with no stub between, or null.
  [[nodiscard]] const item* callee_of(const item& function, const instruction& one) const;

  // Without the zeros at its end.
  [[nodiscard]] std::string_view content(const item& data) const;
  // Empty unless a string starts there.
  [[nodiscard]] std::optional<std::string_view> text_at(word address) const;
  [[nodiscard]] bool is_text(const item& data) const;
  // For what may be a number.
  [[nodiscard]] bool looks_like_address(word value) const;

  const elf_input file;
  std::deque<item> items;

 private:
  struct anonymous_use {
    bool is_address_taken = false;
    std::size_t size = 0;
  };

  item& add(item::kind is, address_range range);
  [[nodiscard]] item* named_at(word address) const;
  void add_slots_and_pointers();
  void add_stubs();
  void add_symbols();
  void add_symbol(const elf_symbol& symbol, word next_start);
  void join_cold_parts(const std::vector<const elf_symbol*>& cold);
  void read_code(item& function) const;
  item* function_with_frame(address_range code);
  void guess_pointers();
  void drop_numbers(item& function) const;
  [[nodiscard]] bool may_point_to(word address, const item* user) const;
  void add_anonymous_data();
  [[nodiscard]] std::size_t extent_of(std::map<word, anonymous_use>::const_iterator start,
                                      const std::map<word, anonymous_use>& all) const;
  void add_distances(word table, const std::map<word, anonymous_use>& starts);
  void add_jump_tables(const item& function);
  void add_references(item& data) const;
  void note_users(const item& user);

  std::map<word, std::pair<item*, word>> named_;  // each range's item and end, by its start
  std::map<word, item*> markers_, anonymous_;
  std::map<word, reference> pointers_;  // in data, by their places
};

// Adds where its exceptions land to the function, and what it catches to its references.
void read_frames(const elf_input& file, const std::function<item*(address_range)>& function_at);

}  // namespace compart::diff
