#pragma once

#include <compart/marshal/kinds.hpp>

// Memory that the library hands out.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Where the application finds a library's data: in place, or in copies.
class data_store {
 public:
  // It may reject the data.
  virtual std::byte* place_for(const field& what, library_address source, std::size_t size) = 0;
  // With its zero. In place, the first byte will do.
  virtual std::size_t text_size(library_address /*source*/) { return 1; }
  // A copy has got its contents, if it is to have any.
  virtual void fill(const field& /*what*/, std::byte* /*place*/, library_address /*source*/,
                    std::size_t /*size*/) {}

 protected:
  ~data_store() = default;
};

inline bool has_pointers(const shape& means) {
  return means.holds_own_type || (means.has_record && means.layout->fields.pointers != 0);
}

// Follows a library's pointer to all that it leads to. A tree may be as deep as the input says, so this does
// not recurse.
class data_walk {
 public:
  data_walk(ledger& ledger, data_store& store) : ledger_{ledger}, memory_{*ledger.memory}, store_{store} {}

  [[gnu::noinline]] word take(const field& what, library_address source, const siblings& around) {
    const std::size_t outer = ledger_.unread.size();
    const word root = take_pointer(what, source, around, nullptr);
    while (ledger_.unread.size() > outer) {
      const unread_structs next = ledger_.unread.back();
      ledger_.unread.pop_back();
      take_structs(next);
    }
    if (outer == 0) ledger_.nodes.clear();
    return root;
  }

 private:
  word take_pointer(const field& what, library_address source, const siblings& around,
                    const record* own_type) {
    if (!source) return 0;
    return what.means.behind == indirection::array ? take_array(what, source, around)
                                                   : take_element(what, source, around, own_type);
  }

  // `own_type` is that of the struct that holds the pointer, if one does.
  [[gnu::noinline]] word take_element(const field& what, library_address source, const siblings& around,
                                      const record* own_type) {
    const shape& means = what.means;
    const bool is_data = is_text(means.is) || means.is == kind::buffer || means.is == kind::record ||
                         means.is == kind::allocation;
    if (means.is == kind::user_data || means.is == kind::opaque || (memory_.is_isolated() && !is_data))
      return take_other(what, source, around);
    if (means.has_record && memory_.is_isolated()) require_no_hidden_pointer(ledger_, what, *means.layout);
    const std::size_t described = size_of(what, source, around);
    const bool is_root =
        memory_.is_isolated() && own_type == nullptr && means.has_record && flows_in(means.way);
    const std::size_t size = is_root ? with_adjoining_children(what, {source.bits, described}) : described;
    // A link may lead back, as to a parent.
    const bool is_node =
        flows_in(means.way) && !means.length.is_set() &&
        (means.holds_own_type || (means.has_record && means.layout->fields.any([](const field& item) {
           return item.means.holds_own_type;
         })));
    if (const word known = is_node && means.holds_own_type ? ledger_.nodes.find(source.bits) : 0)
      return known;
    std::byte* place = store_.place_for(what, source, size);
    if (is_node) ledger_.nodes.add(source.bits, address_of(place));
    if (has_pointers(means) && flows_in(means.way)) {
      const unread_structs structs{&what,
                                   means.holds_own_type ? own_type : means.layout,
                                   source,
                                   {address_of(place), size},
                                   described};
      own_type == nullptr ? take_structs(structs) : ledger_.unread.push_back(structs);
    } else if (memory_.is_isolated()) {
      store_.fill(what, place, source, size);
    }
    return address_of(place);
  }

  // A tree whose nodes follow each other in one array stays so, since the application may index it.
  [[gnu::noinline]] std::size_t with_adjoining_children(const field& what, address_range nodes) {
    const record& type = *what.means.layout;
    const auto is_child = [](const field& item) { return item.means.holds_own_type; };
    std::vector<std::byte>& one = ledger_.one_struct;
    one.resize(type.size);
    const std::size_t most = static_cast<std::size_t>(process().helper_mebibytes) << 20;
    for (std::size_t offset = 0; offset < nodes.size && nodes.size < most && type.fields.any(is_child);
         offset += type.size) {
      count_step(what, offset / type.size);
      memory_.read(what, one.data(), {nodes.begin + offset}, type.size);
      const siblings around{type.fields, one.data()};
      type.fields.for_each_pointer([&](const field& item) {
        if (is_child(item) && item.means.length.is_set() && around.pointer(item) == nodes.end())
          nodes.size += std::min(around.size(item, item.means.length), most);
      });
    }
    return nodes.size;
  }

  word take_other(const field& what, library_address source, const siblings& around) {
    if (what.means.behind == indirection::array && what.means.is != kind::user_data &&
        what.means.is != kind::opaque)
      ledger_.refuse(what, "it is an array of pointers that lead to no data");
    field element = what;
    element.means.behind = indirection::none;
    return accept(ledger_, what.means.behind == indirection::array ? element : what, source, around);
  }

  std::size_t size_of(const field& what, library_address source, const siblings& around) {
    const shape& means = what.means;
    if (is_text(means.is)) return store_.text_size(source);
    if (means.is != kind::buffer && means.is != kind::allocation)
      return means.has_record ? means.layout->size : 1;
    if (means.length.from != amount::source::terminator) return around.size(what, means.length);
    // The last struct has zero in its first field.
    for (std::size_t size = means.layout->size; size < std::size_t{1} << 20; size += means.layout->size) {
      word first = 0;
      memory_.read(what, &first, source + size - means.layout->size, means.layout->fields.items[0].type.size);
      if (first == 0) return size;
    }
    ledger_.bad_result("its array of {} does not end", means.layout->name);
  }

  word read_pointer(const field& what, library_address array, std::size_t index) {
    word element = 0;
    memory_.read(what, &element, array + index * sizeof element, sizeof element);
    return element;
  }

  [[gnu::noinline]] word take_array(const field& what, library_address source, const siblings& around) {
    const bool is_counted = what.means.array_length.from != amount::source::terminator;
    std::size_t count = is_counted ? around.count(what.means.array_length) : 1;
    while (!is_counted && read_pointer(what, source, count - 1) != 0) count_step(what, ++count);
    static constexpr field pointers{};
    // A copy goes under a key of its own, since a row may start where the array does.
    std::byte* place = store_.place_for(memory_.is_isolated() ? pointers : what, source,
                                        saturated_product(count, sizeof(word)));
    for (std::size_t index = 0; index < count; ++index) {
      const word element = is_counted || index + 1 < count ? read_pointer(what, source, index) : 0;
      memory_.note_taken({taken_data::form::pointer, what, source, index * sizeof element,
                          bytes_in(&element, sizeof element)});
      const word shown = element != 0 ? take_element(what, {element}, around, nullptr) : 0;
      if (memory_.is_isolated()) store_word(place + index * sizeof shown, shown);
    }
    return address_of(place);
  }

  // A copy is made whole before the application runs again, so it never finds a pointer of the library's
  // there.
  [[gnu::noinline]] void take_structs(const unread_structs& next) {
    const record& type = *next.type;
    std::size_t claimed = next.first_size;
    for (std::size_t offset = 0; offset + type.size <= next.place.size; offset += type.size) {
      count_step(*next.what, ++structs_seen_);
      std::byte* place = next.place.data() + offset;
      word sources[most_fields] = {};
      if (memory_.is_isolated()) read_struct(next, offset);
      const siblings as_given{type.fields, memory_.is_isolated() ? ledger_.one_struct.data() : place};
      const auto clear = [&](const field& item) {
        if (item.type.is != type_facts::category::pointer || as_given.is_overlaid(item)) return;
        sources[item.index] = as_given.pointer(item);
        if (memory_.is_isolated()) store_word(place + item.offset, 0);
      };
      type.fields.for_each_in(type.fields.pointers | (memory_.is_isolated() ? type.fields.foreign : 0),
                              clear);

      const siblings around{type.fields, place};
      type.fields.for_each_pointer([&](const field& item) {
        if (!around.has(item)) return;
        if (sources[item.index] == 0 && item.means.is == kind::buffer) check_null_buffer(item, around);
        const bool adjoins = item.means.holds_own_type &&
                             sources[item.index] == (next.source + claimed).bits && claimed > offset &&
                             claimed != next.place.size &&
                             around.size(item, item.means.length) <= next.place.size - claimed;
        const word shown =
            adjoins
                ? next.place.begin + std::exchange(claimed, claimed + around.size(item, item.means.length))
                : take_pointer(item, {sources[item.index]}, around, &type);
        if (memory_.is_isolated()) store_word(place + item.offset, shown);
      });
    }
  }

  void read_struct(const unread_structs& next, std::size_t offset) {
    const record& type = *next.type;
    std::vector<std::byte>& one = ledger_.one_struct;
    one.resize(type.size);
    memory_.read(*next.what, one.data(), next.source + offset, type.size);
    memory_.note_taken(
        {taken_data::form::structs, *next.what, next.source, offset, bytes_in(one.data(), type.size), &type});
    std::memcpy(next.place.data() + offset, one.data(), type.size);
  }

  // Its length could lead the application from null to anywhere.
  void check_null_buffer(const field& item, const siblings& around) {
    if (!memory_.is_isolated()) return (void)store_.place_for(item, {}, around.size(item, item.means.length));
    if (item.means.holds_own_type && item.means.length.is_set() && around.count(item.means.length) != 0)
      ledger_.bad_result("{} is null, and its length is not zero", label(item).c_str());
  }

  void count_step(const field& what, std::size_t steps) const {
    if (steps > std::size_t{1} << 26)
      ledger_.bad_result("{} leads to data that does not end", label(what).c_str());
  }

  ledger& ledger_;
  library_memory& memory_;
  data_store& store_;
  std::size_t structs_seen_ = 0;
};

}  // namespace compart::detail
#pragma GCC visibility pop
