#include "buffers.hpp"

#include <map>

namespace compart::detail::python {
namespace {

// The struct module's letter.
const char* format_of(type_facts element) {
  if (element.is == type_facts::category::floating) return element.size == sizeof(float) ? "f" : "d";
  constexpr const char* letters[2][4] = {{"B", "H", "I", "Q"}, {"b", "h", "i", "q"}};
  return letters[element.is_signed ? 1 : 0][lowest_bit(element.size)];
}

address_range memory_of(const py::memoryview& view) {
  const Py_buffer& buffer = *PyMemoryView_GET_BUFFER(view.ptr());
  if (PyBuffer_IsContiguous(&buffer, 'C') == 0) throw py::value_error{"a buffer must be contiguous"};
  return {address_of(buffer.buf), static_cast<std::size_t>(buffer.len)};
}

py::memoryview view_of(py::handle object) {
  PyObject* view = PyMemoryView_FromObject(object.ptr());
  if (view == nullptr) throw py::error_already_set{};
  return py::reinterpret_steal<py::memoryview>(view);
}

bool covers(address_range whole, address_range part) {
  return part.begin >= whole.begin && part.end() <= whole.end();
}

}  // namespace

const buffers::copy& buffers::add(py::handle object, word original, bool is_output) {
  py::memoryview view = view_of(object);
  const address_range held = memory_of(view);
  return copies_.emplace_back(copy{std::move(view), held, original != 0 ? original : held.begin, is_output});
}

py::object buffers::copy_for_python(const field& what, address_range original) {
  const bool is_output = flows_out(what.means.way);
  const auto earlier = std::find_if(copies_.begin(), copies_.end(), [&](const copy& each) {
    return is_output && each.is_output && covers({each.original, each.held.size}, original);
  });
  py::object made;
  if (earlier != copies_.end()) {
    const auto start = static_cast<py::ssize_t>(original.begin - earlier->original);
    made =
        earlier->view.attr("cast")("B")[py::slice{start, start + static_cast<py::ssize_t>(original.size), 1}];
  } else {
    const auto* first = reinterpret_cast<const char*>(original.begin);
    made = is_output ? py::object{py::bytearray{first, original.size}}
                     : py::object{py::bytes{first, original.size}};
    add(made, original.begin, is_output);
  }
  const bool is_wide = what.element.size > 1 && what.element.is != type_facts::category::aggregate;
  return is_wide ? view_of(made).attr("cast")(format_of(what.element)) : made;
}

address_range buffers::find_for_library(const field& what, py::handle object) {
  // Only bytes are sure to end in a zero.
  if (is_text(what.means.is) && !py::isinstance<py::bytes>(object))
    throw py::type_error{"a string must be bytes"};
  const py::memoryview view = view_of(object);
  const address_range given = memory_of(view);
  const bool is_output = flows_out(what.means.way);
  if (is_output && PyMemoryView_GET_BUFFER(view.ptr())->readonly != 0)
    throw py::type_error{"an output must be writable, as a bytearray is"};
  for (const copy& each : copies_) {
    if (covers(each.held, given)) return {each.original + (given.begin - each.held.begin), given.size};
  }
  return add(object, 0, is_output).held;
}

bool buffers::is_pythons(word address) const {
  return std::any_of(copies_.begin(), copies_.end(), [&](const copy& each) {
    return covers(each.held, {address, 0});
  });
}

void buffers::keep(word owner, const field& place, word address) const {
  // Never destroyed, since that would need the interpreter's lock at exit.
  static auto& kept = *new std::map<std::pair<word, const field*>, py::object>;
  for (const copy& each : copies_) {
    if (covers(each.held, {address, 0})) kept[{owner, &place}] = each.view;
  }
}

void buffers::write_back() const {
  for (const copy& each : copies_) {
    if (each.is_output) std::memmove(bytes_at(each.original), each.held.data(), each.held.size);
  }
}

void buffers::read_again() const {
  for (const copy& each : copies_) {
    if (each.is_output) std::memmove(each.held.data(), bytes_at(each.original), each.held.size);
  }
}

}  // namespace compart::detail::python
