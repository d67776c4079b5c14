#include "values.hpp"

#include <compart/describe/c_types.hpp>

namespace compart::detail::python {
namespace {

using category = type_facts::category;

// With a fixed length and a used one, the first is only a bound: the buffer may be shorter.
bool is_copied(const field& what) {
  const shape& means = what.means;
  const bool is_bound = means.length.from == amount::source::fixed && means.used_length.is_set();
  return means.behind == indirection::none &&
         (is_text(means.is) ||
          (means.is == kind::buffer && !means.has_record && !is_bound && what.index != no_sibling));
}

word integer_from(const field& what, py::handle object) {
  if (!py::isinstance<py::int_>(object))
    throw py::type_error{fmt::format("{} must be an int", label(what).c_str())};
  const word bits = object < py::int_{0} ? static_cast<word>(PyLong_AsLongLong(object.ptr()))
                                         : PyLong_AsUnsignedLongLong(object.ptr());
  if (PyErr_Occurred() != nullptr) throw py::error_already_set{};
  const auto fits = [&](bool is_signed) {
    return extended(bits, {.is = category::integer, .is_signed = is_signed, .size = what.type.size}) == bits;
  };
  if (!fits(true) && !fits(false))
    throw py::value_error{fmt::format("{} does not fit in {} bytes", label(what).c_str(), what.type.size)};
  return extended(bits, what.type);
}

}  // namespace

bool is_structure(const field& what) {
  const shape& means = what.means;
  return (means.is == kind::record || means.is == kind::handle) && means.behind == indirection::none &&
         !means.layout->library_owned;
}

py::object to_python(const field& what, word value, const siblings& around, buffers& copies) {
  if (what.type.is == category::floating)
    return py::float_{what.type.size == sizeof(float) ? from_word<float>(value) : from_word<double>(value)};
  if (what.type.is == category::integer)
    return what.type.is_signed ? py::int_{static_cast<std::int64_t>(value)} : py::int_{value};
  if (what.type.is != category::pointer || value == 0) return py::none{};
  const std::size_t size = !is_copied(what)         ? SIZE_MAX
                           : is_text(what.means.is) ? std::strlen(from_word<const char*>(value))
                                                    : around.size(what, what.means.length);
  return size == SIZE_MAX ? py::cast(pointer{value, what.means.is})
                          : copies.copy_for_python(what, {value, size});
}

address_range from_python(const field& what, py::handle object, buffers& copies) {
  if (what.type.is == category::floating)
    return {what.type.size == sizeof(float) ? to_word(object.cast<float>()) : to_word(object.cast<double>()),
            SIZE_MAX};
  if (what.type.is == category::integer) return {integer_from(what, object), SIZE_MAX};
  if (object.is_none()) return {0, SIZE_MAX};
  if (is_structure(what) && py::isinstance<structure>(object))
    return {object.cast<structure&>().address_for(what, copies), SIZE_MAX};
  if (py::isinstance<pointer>(object) && object.cast<pointer>().is == what.means.is)
    return {object.cast<pointer>().address, SIZE_MAX};
  if (!is_copied(what))
    throw py::type_error{fmt::format("{} takes only None or what compart gave for it", label(what).c_str())};
  return copies.find_for_library(what, object);
}

void check_length(const field& what, const siblings& around, std::size_t available) {
  if (what.means.is != kind::buffer || available == SIZE_MAX) return;
  const std::size_t size = around.size(what, what.means.length);
  if (size > available)
    throw py::value_error{
        fmt::format("{} has {} bytes, but its length says {}", label(what).c_str(), available, size)};
}

structure::structure(const field& what, word original, buffers& copies)
    : means_{what.means}, original_{original}, copies_{&copies} {
  read_again();
  is_filled_in_ = means_.part != role::creates && flows_in(means_.way);
}

const field& structure::field_named(const std::string& name) const {
  for (const field& each : means_.layout->fields) {
    if (name == each.name && each.type.is != category::aggregate) return each;
  }
  throw py::attribute_error{
      fmt::format("{} has no field {:?} that Python can use", means_.layout->name, name)};
}

// A stream's buffers may be garbage except in the calls that stream.
bool structure::is_meaningful(const field& item) const {
  if (!is_copied(item)) return true;
  return is_filled_in_ && (item.means.moves == cursor::none || means_.is != kind::handle ||
                           flows_meet(means_.streams, item.means.way));
}

py::object structure::get(const std::string& name) {
  const field& item = field_named(name);
  if (const auto known = seen_.find(&item); known != seen_.end()) return known->second;
  if (copies_ == nullptr && is_copied(item))
    throw py::value_error{fmt::format("{} was not read before the call returned", name)};
  if (!is_meaningful(item)) return py::none{};
  buffers none;
  const bool is_pointer = item.type.is == category::pointer;
  py::object made = to_python(item, load_integer(bytes_ + item.offset, item.type), around(as_read_),
                              copies_ != nullptr ? *copies_ : none);
  return is_pointer ? seen_[&item] = made : made;
}

void structure::set(const std::string& name, const py::object& value) {
  const field& item = field_named(name);
  if (copies_ == nullptr || !flows_out(means_.way))
    throw py::attribute_error{fmt::format("this {} can only be read", means_.layout->name)};
  const word bits = from_python(item, value, *copies_).begin;
  std::memcpy(bytes_ + item.offset, &bits, item.type.size);
  if (item.type.is == category::pointer) seen_[&item] = assigned_[&item] = value;
}

void structure::write_back() {
  if (!flows_out(means_.way)) return;
  means_.layout->fields.for_each_pointer([&](const field& item) {
    if (const auto found = assigned_.find(&item); found != assigned_.end()) {
      const address_range given = from_python(item, found->second, *copies_);
      check_length(item, around(bytes_), given.size);
      copies_->keep(original_, item, given.begin);
    } else if (item.means.is == kind::buffer && is_meaningful(item)) {
      check_length(item, around(bytes_), around(as_read_).size(item, item.means.length));
    }
  });
  std::memcpy(bytes_at(original_), bytes_, means_.layout->size);
}

void structure::read_again() {
  std::memcpy(as_read_, bytes_at(original_), means_.layout->size);
  std::memcpy(bytes_, as_read_, means_.layout->size);
  seen_.clear();
  assigned_.clear();
  is_filled_in_ = true;
}

word structure::address_for(const field& what, const buffers& copies) const {
  if (copies_ != &copies)
    throw py::value_error{fmt::format("this {} belongs to another call", means_.layout->name)};
  if (what.means.layout != means_.layout)
    throw py::type_error{fmt::format("{} is not this kind of struct", label(what).c_str())};
  return original_;
}

}  // namespace compart::detail::python
