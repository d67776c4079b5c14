#pragma once

#include "handle_types.hpp"
#include "type_table.hpp"

// The rules that describe a function. Each throws a question where it cannot decide. None knows a library.

namespace compart::wrap {

// What the rules share for one header.
struct drafting {
  const c_header& header;
  handle_types handles{header};
  type_table types{header};
  std::set<const c_record*> structs_under_way{};
  std::set<const handle_type*> filling_handles{};  // those that go on writing a buffer of the caller's
};

// A function of the library's, or one that it calls back.
struct call {
  drafting& work;
  const c_function& function;
  name_words name;
  bool is_callback = false;

  [[nodiscard]] const c_variables& parameters() const { return function.parameters; }
  [[nodiscard]] std::size_t handles_taken() const;
  [[nodiscard]] bool creates_handle() const;
  [[nodiscard]] bool has_handle() const { return handles_taken() != 0 || creates_handle(); }
  [[nodiscard]] bool takes_callback() const;
};

draft draft_header(const c_header& header);
description_list describe_call(const call& of);

// parameters.cpp and buffers.cpp
description describe_parameter(const call& of, std::size_t index);
description describe_memory(const call& of, std::size_t index);
void refuse_special_string(const c_type& type);
bool is_named_as_user_data(const c_variable& variable);
bool ends_in_format(const c_function& function);

// What a call is known only to read, behind a struct's pointers.
enum class only_read { nothing, what_is_const, everything };

// memory_use.cpp
bool is_named_as_output(const c_variable& parameter);
bool is_input(const call& of, std::size_t index);
only_read reading_of(const call& of, const c_type& element);
bool comment_says_kept(const call& of);
bool may_keep(const call& of);
// The modifier for a kept buffer, whose length may be in that parameter.
std::string keeping(const call& of, std::optional<std::size_t> length);
// Whether the handle that the call returns goes on writing this buffer.
bool is_filled_later(const call& of, std::size_t index);

// fixed_lengths.cpp
std::optional<description> stored_integer(const call& of, std::size_t index);
std::optional<description> length_in_comment(const call& of, std::size_t index);

// indirect.cpp: a T** that leads to no handle
description describe_indirect(const call& of, std::size_t index);
// Whether the call stores in this parameter the length of memory that it yields in another.
bool measures_yield(const call& of, std::size_t index);

// outcomes.cpp and results.cpp
description describe_outcome(const call& of);
description describe_result(const call& of);
// The parameter in which the function stores the length of the memory that it returns.
std::optional<std::size_t> length_of_result(const call& of);
bool returns_amount(const call& of);

// handle_roles.cpp
description describe_handle(const call& of, std::size_t index);
description describe_handle_behind(const call& of, std::size_t index);
description describe_returned_handle(const call& of);

// structs.cpp. These return the name of the declaration.
std::string declare_struct(drafting& work, const c_record& record, only_read reads = only_read::nothing);
// For a struct or union with no pointer whose fields cannot be listed.
std::optional<std::string> declare_state(drafting& work, const c_type& type);
std::string declare_handle(drafting& work, const handle_type& handle);
bool holds_pointer(const c_type& type);
bool is_plain_data(const c_type& type);
bool holds_callback(const c_record& record);

// fields.cpp. The application allocates the first kind of struct, and the library the second.
description callers_field(drafting& work, const c_record& record, std::size_t index, only_read reads);
description librarys_field(const c_record& record, std::size_t index);
bool holds_cursor(const c_record& record);

// callbacks.cpp. `owner` is the struct whose fields these are, if they are not parameters.
description describe_callback(drafting& work, const c_variables& all, std::size_t index,
                              const c_record* owner = nullptr);

}  // namespace compart::wrap
