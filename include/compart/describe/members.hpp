#pragma once

#include <compart/describe/c_types.hpp>

// Finds the members of a C struct by initialising one, so that a description need not list its numbers.

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#pragma GCC visibility push(hidden)
namespace compart::detail {

struct member {
  std::uint32_t offset = 0;
  type_facts type;
  std::uint32_t unit = 0;  // of a run of numbers, which is one aggregate
  bool is_union = false;
};

// Nested structs are flattened. Of a union it knows only the size.
struct member_list {
  static constexpr std::size_t capacity = 255 - most_fields;

  member items[capacity];
  std::size_t count = 0, end = 0;
  bool is_exact = true, has_pointer = false;

  template <class T>
  constexpr void add();

  constexpr void add_scalar(type_facts type, bool is_union) {
    has_pointer |= type.is == type_facts::category::pointer;
    const member added{static_cast<std::uint32_t>(end), type, 0, is_union};
    end += type.size;
    if (joins_run(added)) return;
    is_exact &= count != capacity;
    if (is_exact) items[count++] = added;
  }

 private:
  // An array looks like so many members.
  constexpr bool joins_run(const member& added) {
    const auto is_number = [](const member& each) {
      return each.type.is == type_facts::category::integer || each.type.is == type_facts::category::floating;
    };
    const std::uint32_t size = added.type.size, shortest = size <= 2 ? 8 : 64;
    if (!is_number(added) || count == 0) return false;
    if (member& last = items[count - 1]; last.unit == size) return last.type.size += size, true;
    for (std::size_t back = 1; back <= shortest; ++back) {
      if (back > count || !is_number(items[count - back]) || items[count - back].type.size != size ||
          items[count - back].offset != added.offset - back * size)
        return false;
    }
    count -= shortest - 1;
    items[count - 1].type = {.is = type_facts::category::aggregate, .size = (shortest + 1) * size};
    items[count - 1].unit = size;
    return true;
  }
};

struct member_probe {
  member_list* found;

  template <class T>
  constexpr operator T() const {  // NOLINT(google-explicit-constructor)
    found->add<T>();
    return T{};
  }
};

template <class T, std::size_t... Index>
constexpr auto initialise(member_list* found, std::index_sequence<Index...> /*unused*/)
    -> decltype(void(T{(void(Index), member_probe{found})...})) {
  (void)T{(void(Index), member_probe{found})...};
}

template <class T, std::size_t Count>
concept takes_members = requires { initialise<T>(nullptr, std::make_index_sequence<Count>{}); };

// By doubling, and then by halves. `Known` members are taken.
template <class T, std::size_t Known = 0, std::size_t Step = 1, bool Grows = true>
consteval std::size_t count_members() {
  if constexpr (Step == 0 || Known > 8'192) {
    return Known;
  } else if constexpr (takes_members<T, Known + Step>) {
    return count_members < T, Known + Step, Grows ? 2 * Step : Step / 2, Grows > ();
  } else {
    return count_members<T, Known, Step / 2, false>();
  }
}

template <class T>
constexpr void member_list::add() {
  const std::size_t start = end = (end + alignof(T) - 1) / alignof(T) * alignof(T);
  if constexpr (std::is_array_v<T>) {
    for (std::size_t index = 0; index < std::extent_v<T>; ++index) add<std::remove_extent_t<T>>();
  } else if constexpr (std::is_class_v<T> && std::is_aggregate_v<T>) {
    initialise<T>(this, std::make_index_sequence<count_members<T>()>{});
    // Bit-fields and packed structs are laid out by other rules.
    is_exact &= (end - start + alignof(T) - 1) / alignof(T) * alignof(T) == sizeof(T);
  } else {
    add_scalar(facts_of<T>(), std::is_union_v<T> || std::is_class_v<T>);
  }
  end = start + sizeof(T);
}

template <class T>
inline constexpr member_list members_of = [] {
  member_list found;
  found.add<T>();
  return found;
}();

template <class T>
consteval bool holds_pointer() {
  using element = std::remove_cv_t<std::remove_all_extents_t<T>>;
  if constexpr (std::is_class_v<element> && std::is_trivial_v<element>) {
    return members_of<element>.has_pointer;
  } else {
    return std::is_array_v<T> && std::is_pointer_v<element>;
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
#pragma GCC diagnostic pop
