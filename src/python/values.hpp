#pragma once

#include <map>

#include "buffers.hpp"

// C values as Python objects, by their descriptions.

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace python {

// What Python can only pass on: a library's handle, a callback, user data.
struct pointer {
  word address;
  kind is;
};

// A copy of a struct. Its buffers are copied when they are first asked for.
class structure {
 public:
  structure(const field& what, word original, buffers& copies);

  py::object get(const std::string& name);
  void set(const std::string& name, const py::object& value);

  void write_back();
  void read_again();
  void end_call() { copies_ = nullptr; }

  // Throws unless it can stand for that parameter in the call that has these buffers.
  [[nodiscard]] word address_for(const field& what, const buffers& copies) const;

 private:
  [[nodiscard]] const field& field_named(const std::string& name) const;
  [[nodiscard]] bool is_meaningful(const field& item) const;
  [[nodiscard]] siblings around(const std::byte* bytes) const { return {means_.layout->fields, bytes}; }

  const shape& means_;
  word original_;
  buffers* copies_;  // null once the call has returned
  bool is_filled_in_;
  std::vector<std::byte> storage_ = std::vector<std::byte>(2 * means_.layout->size);
  std::byte *bytes_ = storage_.data(), *as_read_ = bytes_ + means_.layout->size;
  std::map<const field*, py::object> seen_, assigned_;
};

// Not for a struct.
py::object to_python(const field& what, word value, const siblings& around, buffers& copies);

// The size is that of the memory that the word leads to, or SIZE_MAX if it is not a buffer.
address_range from_python(const field& what, py::handle object, buffers& copies);

void check_length(const field& what, const siblings& around, std::size_t available);

bool is_structure(const field& what);

}  // namespace python
}  // namespace compart::detail
#pragma GCC visibility pop
