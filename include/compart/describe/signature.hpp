#pragma once

#include <compart/describe/shape.hpp>

// A wrapper's declarations reduce to the constant data in this file. All that is generated reads only that.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct level;
struct continuation;

// Makes a call in the right copy of a library. It is a pointer so that only programs that need it compile it.
using router = result_words (*)(level&, const continuation&, const word* arguments);

// What the library's header says of a type.
struct type_facts {
  enum class category : std::uint8_t { nothing, integer, floating, pointer, function, aggregate, incomplete };

  category is = category::nothing;
  bool is_signed = false, is_const = false;
  bool is_numbers = false;  // an array of them
  std::uint32_t size = 0;
};

// A parameter, a field of a struct, or a result. Parameters lie in an array of words.
struct field {
  const char* name = nullptr;  // only a struct's fields have one
  std::uint16_t offset = 0;
  std::uint8_t index = 0;
  bool is_alternative = false;  // another field lies in the same place, as in a union
  bool hides_pointer = false;   // it is described as a value
  type_facts type, element;     // the element is what the shape describes, past any indirection
  shape means;

  [[nodiscard]] constexpr bool overlaps(std::size_t start, std::size_t size) const {
    return offset < start + size && start < offset + type.size;
  }
};

inline unsigned lowest_bit(word bits) { return static_cast<unsigned>(__builtin_ctzl(bits)); }

struct field_list {
  const field* items = nullptr;
  std::uint8_t count = 0;
  word pointers = 0;   // a bit for each item that the gate has to look at
  word foreign = 0;    // and for each other one that means nothing in another address space
  word fixed = 0;      // and for each one that the library must not change
  word streaming = 0;  // and for each item that is, or that is a cursor or its length
  word computed = 0;   // and for each lent buffer whose length is

  [[nodiscard]] constexpr const field* begin() const { return items; }
  [[nodiscard]] constexpr const field* end() const { return items + count; }

  [[nodiscard]] bool holds(const field& item) const {
    return item.index < count && &items[item.index] == &item;
  }

  // std::any_of is unrolled, which takes four times as long to compile.
  template <class Match>
  [[nodiscard]] bool any(Match match) const {
    for (const field& each : *this) {  // NOLINT(readability-use-anyofallof)
      if (match(each)) return true;
    }
    return false;
  }

  template <class Visit>
  void for_each_pointer(Visit visit) const {
    for_each_in(pointers, visit);
  }

  template <class Visit>
  void for_each_in(word bits, Visit visit) const {
    for (; bits != 0; bits &= bits - 1) visit(items[lowest_bit(bits)]);
  }
};

inline constexpr std::size_t most_parameters = 20, most_fields = 64, largest_record = 256;
inline constexpr std::size_t most_watched_records = 2;

// A struct's pointers in a few bytes. Each mask has a bit for each word of the struct.
struct outline {
  struct cursor_place {
    cursor moves;
    std::uint8_t number_size;
    std::uint16_t pointer, length, position;  // offsets
  };

  static constexpr std::size_t most_cursors = 2;

  bool is_complete = false;  // the struct has no other kind of pointer
  std::uint8_t cursor_count = 0;
  std::uint32_t pointers = 0, fixed = 0, hooks = 0;
  cursor_place cursors[most_cursors] = {};
};

// A struct that the application owns, or a handle that the library owns with the fields that it shows.
struct record {
  const char* name;
  std::size_t size;
  bool library_owned;
  outline outlined;
  field_list fields;
  router remade_by = nullptr;
  bool hides_pointer = false;
};

// What a function changes for later calls.
enum class setting_scope : std::uint8_t { none, library, thread };

enum class failure_way : std::uint8_t { none, value, message, quiet, handler, jump };

// A function's result, and how the function says that it failed.
struct outcome {
  shape result{};
  failure_way fails = failure_way::none;
  setting_scope sets = setting_scope::none;
  bool returns = true, handles_errors = false, ignores_poison = false;
  word failure = 0, lowest_error = 0;
  void (*explain)(const arguments&, const char* message) = nullptr;
  bool (*is_error)(word result) = nullptr;
  word (*equivalent)() = nullptr;
  bool has_equivalent = false;

  [[nodiscard]] constexpr outcome failing(failure_way way) const {
    outcome changed = *this;
    changed.fails = way;
    return changed;
  }

  template <class T>
  [[nodiscard]] constexpr outcome fails_with(T value) const {
    outcome changed = failing(failure_way::value);
    if constexpr (!__is_same(T, decltype(nullptr))) changed.failure = static_cast<word>(value);
    changed.lowest_error = changed.failure;
    return changed;
  }

  [[nodiscard]] constexpr outcome fails_with_message() const { return failing(failure_way::message); }
  [[nodiscard]] constexpr outcome fails_by_handler() const { return failing(failure_way::handler); }

  [[nodiscard]] constexpr outcome explained_by(void (*function)(const arguments&, const char*)) const {
    outcome changed = *this;
    changed.explain = function;
    return changed;
  }

  [[nodiscard]] constexpr outcome setting(setting_scope scope) const {
    outcome changed = *this;
    changed.sets = scope;
    return changed;
  }
  [[nodiscard]] constexpr outcome sets_for_library() const { return setting(setting_scope::library); }
  [[nodiscard]] constexpr outcome sets_for_thread() const { return setting(setting_scope::thread); }
  [[nodiscard]] constexpr outcome even_if_poisoned() const {
    outcome changed = *this;
    changed.ignores_poison = true;
    return changed;
  }

  // For an unsigned result whose errors are all the values from this one up.
  template <class T>
  [[nodiscard]] constexpr outcome errors_from(T value) const {
    outcome changed = *this;
    changed.lowest_error = static_cast<word>(value);
    return changed;
  }

  template <auto Function>
  [[nodiscard]] constexpr outcome done_by() const {
    outcome changed = *this;
    changed.equivalent = [] { return reinterpret_cast<word>(Function); };
    changed.has_equivalent = true;
    return changed;
  }

  template <auto... Values>
  [[nodiscard]] constexpr outcome errors() const {
    outcome changed = *this;
    changed.is_error = [](word value) { return ((value == static_cast<word>(Values)) || ...); };
    return changed;
  }
  template <auto... Values>
  [[nodiscard]] constexpr outcome errors_except() const {
    outcome changed = *this;
    changed.is_error = [](word value) { return ((value != static_cast<word>(Values)) && ...); };
    return changed;
  }
};

struct library_option {
  bool shares_malloc = false, separates_user_data = false, keeps_own_heap = false;
  const char* version_function = nullptr;
  const char* system_calls = nullptr;
};

struct signature {
  const char* name;
  field_list parameters;
  field result;
  failure_way fails;
  setting_scope sets;
  bool returns, handles_errors, ignores_poison, may_need_no_copy, may_create, is_variadic;
  word failure, lowest_error;
  void (*explain)(const arguments&, const char* message);
  bool (*is_error)(word result);
  word (*equivalent)();  // of the wrapper's, which does the work on the application's side
  result_words (*invoke)(void* function, const word* arguments);

  template <class Match>
  [[nodiscard]] const field* find_handle(Match match) const {
    for (const field& each : parameters) {
      if (each.means.is == kind::handle && match(each.means)) return &each;
    }
    return result.means.is == kind::handle && match(result.means) ? &result : nullptr;
  }

  [[nodiscard]] bool failed(word value) const {
    if (fails != failure_way::value) return false;
    if (is_error != nullptr) return is_error(value);
    if (static_cast<std::int64_t>(failure) >= 0) return value == failure;
    return result.type.is_signed ? static_cast<std::int64_t>(value) < 0 : value >= lowest_error;
  }
};

}  // namespace compart::detail
#pragma GCC visibility pop
