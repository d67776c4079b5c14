#pragma once

#include "c_declarations.hpp"
#include "names.hpp"

namespace compart::wrap {

inline constexpr word_list creating_words =
    "create new open alloc init make build dup clone copy load parse prepare compile begin decode";
inline constexpr word_list merging_words = "cat concat merge join";

// The verbs that may end a handle's life. A library that has both `close` and `free` frees with `free`.
enum class ending { none, weak, medium, strong };

struct handle_type {
  std::string name, spelling;
  const c_record* record = nullptr;  // null for a typedef of void
  bool is_callers = false;  // a struct that the application allocates, and the library hangs state on
  bool has_creator = false;
  ending ends_by = ending::none;
  std::set<std::string> stems{};  // `deflate`, if there is a deflateInit
};

// Which of a header's types are handles. That shows only in how all its functions use them.
class handle_types {
 public:
  explicit handle_types(const c_header& header);

  // Null unless the type is a pointer to a handle.
  [[nodiscard]] const handle_type* of(const c_type& type) const;
  // The same for a pointer to such a pointer.
  [[nodiscard]] const handle_type* behind(const c_type& type) const {
    return type.is_pointer() ? of(*type.target) : nullptr;
  }

  // A void* that is no handle.
  [[nodiscard]] bool is_untyped(const c_type& type) const {
    return type.points_to(sort::nothing) && of(type) == nullptr;
  }

 private:
  void add_if_handed_out(const c_type& type, bool is_created);
  void add_types_in(const c_function& function);
  void note_verbs(const c_function& function);

  std::map<std::string, handle_type> by_name_;
};

bool is_file(const c_type& type);
// A pointer in the application's struct that only the library follows.
bool is_private(const c_variable& field);
bool starts_callers_struct(const c_function& function);

// Whether what follows the verb in a function's name names only this type: `free_reader`, not `free_rows`.
bool acts_on_whole(const c_function& function, word_list verbs, const c_type& type);
ending ending_of(const c_function& function, const c_type& type);

}  // namespace compart::wrap
