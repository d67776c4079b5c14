#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

// What a header declares, with nothing of libclang's in it. The rules read only this.

namespace compart::wrap {

struct c_record;
struct c_function;

struct c_enumerator {
  std::string name;
  long long value;
};

// `other` is what no register holds, such as a long double.
enum class sort { nothing, integer, floating, pointer, array, function, record, other };

struct c_type {
  sort is = sort::other;
  bool is_const = false, is_signed = false, is_char = false, is_bool = false;
  std::size_t size = 0;
  std::size_t bound = 0;  // of an array, or of a parameter that is written as one
  std::string spelling;
  std::vector<std::string> aliases;  // the typedefs that lead here, outermost first
  std::vector<c_enumerator> enumerators;
  std::shared_ptr<const c_type> target;  // of a pointer or an array
  std::shared_ptr<const c_function> function;
  const c_record* record = nullptr;

  [[nodiscard]] bool is_integer() const { return is == sort::integer; }
  [[nodiscard]] bool is_number() const { return is_integer() || is == sort::floating; }
  [[nodiscard]] bool is_void() const { return is == sort::nothing; }
  [[nodiscard]] bool is_pointer() const { return is == sort::pointer; }
  [[nodiscard]] bool is_byte() const { return is_void() || (is_integer() && size == 1 && !is_bool); }
  [[nodiscard]] bool points_to(sort wanted) const { return is_pointer() && target->is == wanted; }
  [[nodiscard]] bool is_string() const { return is_pointer() && target->is_char && target->is_const; }
  [[nodiscard]] bool is_called(std::string_view alias) const {
    return std::ranges::find(aliases, alias) != aliases.end();
  }
};

// A parameter or a field.
struct c_variable {
  std::string name;
  c_type type;
  std::string comment{};  // its identifiers and numbers, each followed by a space
};
using c_variables = std::vector<c_variable>;

struct c_record {
  std::string name;
  std::string spelling;  // one that holds in any namespace; empty if there is none
  std::size_t size = 0, alignment = 0;
  bool is_complete = false;
  bool is_regular = true;  // no union, bit field, nameless member or gap that could hide a pointer
  c_variables fields;
};

// Parameters count from 0.
struct c_attributes {
  struct access {
    std::string mode;
    std::optional<std::size_t> length;
  };

  std::map<std::size_t, access> accesses;
  std::vector<std::size_t> allocated_size;
  bool is_malloc = false, is_printf = false, never_returns = false;
};

struct c_function {
  std::string name;
  c_type result;
  c_variables parameters;
  bool is_variadic = false;
  std::string declaration;
  std::string comment;   // in lower case, with single spaces between words and nothing else
  std::string obstacle;  // why COMPART_WRAP cannot define it, if it cannot
  c_attributes attributes;
};

struct c_header {
  std::vector<c_function> functions;  // those that the library exports
  std::vector<std::string> not_exported;
  std::map<std::string, c_record> records;
  std::set<std::string> macros;
  std::vector<c_enumerator> negative_constants;         // macros of the library's own files
  std::map<std::string, long long> positive_constants;  // the same
};

}  // namespace compart::wrap
