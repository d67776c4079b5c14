#include "patched_call.hpp"

namespace compart::detail::python {

patched_call::~patched_call() {
  if (next_) next_.cast<next_function&>().call = nullptr;
  for (const py::object& each : structures_) each.cast<structure&>().end_call();
}

result_words patched_call::run(const py::object& patch) {
  py::tuple values{type_.parameters.count + 1};
  values[0] = next_ = py::cast(next_function{this});
  for (const field& item : type_.parameters) {
    const word value = arguments_[item.index];
    values[item.index + 1] = is_structure(item) && value != 0
                                 ? structures_.emplace_back(py::cast(structure{item, value, copies_}))
                                 : to_python(item, value, parameters_of(type_, arguments_), copies_);
  }
  const auto returned = py::reinterpret_steal<py::object>(PyObject_Call(patch.ptr(), values.ptr(), nullptr));
  if (!returned) throw py::error_already_set{};
  const result_words result = result_from(returned);
  write_back();
  return result;
}

void patched_call::write_back() {
  for (const py::object& each : structures_) each.cast<structure&>().write_back();
  copies_.write_back();
}

result_words patched_call::result_from(const py::object& returned) {
  const field& what = type_.result;
  result_words result{};
  if (what.type.is == type_facts::category::aggregate) {
    if (returned.cast<std::string>().copy(reinterpret_cast<char*>(&result), sizeof result) != what.type.size)
      throw py::value_error{fmt::format("the result must have {} bytes", what.type.size)};
  } else if (what.type.is != type_facts::category::nothing) {
    result.first = from_python(what, returned, copies_).begin;
  }
  if (!is_text(what.means.is) || !copies_.is_pythons(result.first)) return result;
  const auto* text = from_word<const char*>(result.first);
  result.first = what.means.lasts == lifetime::callers ? address_of(strdup(text))
                                                       : lasting_copy({result.first, std::strlen(text) + 1});
  if (result.first == 0) throw py::value_error{"too many different strings have been returned"};
  return result;
}

py::object patched_call::call_next(const py::args& given) {
  if (pthread_equal(thread_, pthread_self()) == 0)
    throw py::value_error{"next works only on the thread of its call"};
  const std::span parameters{type_.parameters.items, type_.parameters.count};
  if (given.size() != parameters.size())
    throw py::type_error{fmt::format("next takes the {} arguments of {}", parameters.size(), type_.name)};
  word values[most_parameters] = {};
  std::size_t available[most_parameters] = {};
  for (const field& item : parameters) {
    const address_range found = from_python(item, given[item.index], copies_);
    values[item.index] = found.begin;
    available[item.index] = found.size;
    // Before any is read as a length.
    if (!item.means.length.is_set()) check_length(item, parameters_of(type_, values), found.size);
  }
  write_back();
  const field* handle = type_.find_handle([](const shape&) { return true; });
  for (const field& item : parameters) {
    check_length(item, parameters_of(type_, values), available[item.index]);
    if (item.means.is_kept && handle != nullptr)
      copies_.keep(handle != &type_.result ? values[handle->index] : values[item.index], item,
                   values[item.index]);
  }

  {
    const py::gil_scoped_release unlocked;
    is_in_python = false;
    try {
      errno = error_number;
      last_result = continue_call(rest_, values);
      error_number = errno;
    } catch (...) {
      thrown_by_callback = std::current_exception();
    }
    is_in_python = true;
  }
  copies_.read_again();
  for (const py::object& each : structures_) each.cast<structure&>().read_again();
  if (thrown_by_callback || !last_result) throw py::value_error{"a callback threw a C++ exception"};
  if (type_.result.type.is == type_facts::category::aggregate)
    return py::bytes{reinterpret_cast<const char*>(&*last_result), type_.result.type.size};
  return to_python(type_.result, last_result->first, parameters_of(type_, values, last_result->first),
                   copies_);
}

}  // namespace compart::detail::python
