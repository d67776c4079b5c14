#pragma once

#include <pybind11/pybind11.h>

#include <compart/describe/values.hpp>
#include <list>

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace python {

namespace py = pybind11;

// Python never sees the caller's memory, only copies that it owns. So nothing that it keeps can dangle.
class buffers {
 public:
  // Bytes for an input. For an output a bytearray, or a memoryview if the elements are wider.
  py::object copy_for_python(const field& what, address_range original);

  // The caller's own memory if the object is part of a copy, and otherwise Python's, which stays in place
  // until this ends.
  address_range find_for_library(const field& what, py::handle object);

  [[nodiscard]] bool is_pythons(word address) const;

  // For a pointer that is left with the library or the caller. It lasts until the same place gets another.
  void keep(word owner, const field& place, word address) const;

  void write_back() const;
  void read_again() const;

 private:
  struct copy {
    py::memoryview view;  // stops a bytearray from being resized
    address_range held;
    word original;
    bool is_output;
  };

  const copy& add(py::handle object, word original, bool is_output);

  std::list<copy> copies_;
};

}  // namespace python
}  // namespace compart::detail
#pragma GCC visibility pop
