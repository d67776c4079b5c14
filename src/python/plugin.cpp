// The module that patches import, and the loading of one.

#include <pybind11/stl.h>

#include <compart/live/python_patch.hpp>
#include <compart/shared.hpp>

#include "interpreter.hpp"
#include "patched_call.hpp"

namespace compart::detail::python {
namespace {

struct patch_function {
  py::object body;
  std::string file;
  call_counts* counts;
};

// Of the file that is being loaded.
struct declarations {
  std::vector<std::pair<std::string, py::object>> functions;
  std::string versions;
};
thread_local declarations* being_loaded = nullptr;

declarations& declared() {
  if (being_loaded == nullptr) throw py::value_error{"this works only while the patch is being loaded"};
  return *being_loaded;
}

py::object declare_patch(const py::object& function_or_name) {
  const auto add = [](const std::string& name, const py::function& body) {
    return declared().functions.emplace_back(name, body).second;
  };
  if (!py::isinstance<py::str>(function_or_name))
    return add(py::str{function_or_name.attr("__name__")}, function_or_name);
  return py::cpp_function{[=](const py::function& body) { return add(py::str{function_or_name}, body); }};
}

void make_module() {
  static py::module_::module_def definition;
  auto module = py::module_::create_extension_module("compart", nullptr, &definition);
  module.def("patch", declare_patch);
  module.def("versions", [](const py::args& versions) {
    declared().versions = py::str{py::str{","}.attr("join")(versions)};
  });
  py::class_<structure>{module, "Struct"}
      .def("__getattr__", &structure::get)
      .def("__setattr__", &structure::set);
  py::class_<pointer>{module, "Pointer"}
      .def("__hash__", [](const pointer& self) { return self.address; })
      .def(
          "__eq__", [](const pointer& self, const pointer& other) { return self.address == other.address; },
          py::is_operator{});
  py::class_<next_function>{module, "Next"}.def(
      "__call__", [](const next_function& self, const py::args& given) {
        if (self.call == nullptr) throw py::value_error{"next works only until its call returns"};
        return self.call->call_next(given);
      });
  py::module_::import("sys").attr("modules")["compart"] = module;
}

// One line: the exception, and the last line of the patch that it passed.
std::string describe_current_exception(const std::string& file) try {
  throw;
} catch (const py::error_already_set& error) {
  std::string place;
  for (py::object frame = error.trace(); frame && !frame.is_none(); frame = frame.attr("tb_next")) {
    if (py::str{file}.equal(py::object{frame.attr("tb_frame").attr("f_code").attr("co_filename")}))
      place = fmt::format(" in line {}", frame.attr("tb_lineno").cast<int>());
  }
  const auto text = py::reinterpret_steal<py::object>(PyObject_Str(error.value().ptr()));
  const char* said = text ? PyUnicode_AsUTF8(text.ptr()) : nullptr;
  PyErr_Clear();
  return fmt::format("{}{}: {:?}", Py_TYPE(error.value().ptr())->tp_name, place,
                     std::string_view{said != nullptr ? said : ""}.substr(0, 300));
} catch (const std::exception& error) {
  return error.what();
}

result_words run_patch(void* closure, const continuation& rest, const word* arguments) {
  if (patched_call::is_in_python || Py_IsInitialized() == 0) return continue_call(rest, arguments);
  const signature& type = rest.function.type;
  const auto& patch = *static_cast<const patch_function*>(closure);
  patch.counts->add_call();
  std::optional<result_words> result;
  std::exception_ptr thrown;
  int error_number = errno;
  {
    const interpreter_lock lock;
    patched_call call{rest, arguments};
    call.error_number = error_number;
    patched_call::is_in_python = true;
    try {
      result = call.run(patch.body);
    } catch (const std::exception&) {
      // A result cannot be made up, so a function that cannot fail answers as the library does.
      const bool can_fail = type.fails != failure_way::none;
      if (!can_fail) result = call.last_result;
      if (!call.thrown_by_callback) count_failed_call(rest.function.site);
      if (!call.thrown_by_callback && process().violations->limiter.admits()) {
        os::say("{:?} raised {} for {}:{}. {}.", patch.file, describe_current_exception(patch.file),
                rest.function.site.library, type.name,
                can_fail ? "The call fails" : "That function cannot fail, so it runs unpatched");
      }
    }
    patched_call::is_in_python = false;
    thrown = call.thrown_by_callback;
    error_number = call.error_number;
  }
  if (thrown) std::rethrow_exception(thrown);
  errno = error_number;
  if (result) return *result;
  if (type.fails == failure_way::none) return continue_call(rest, arguments);
  return {failure_of(type, arguments, 0, rest.made_by, "a Python patch raised an exception"), 0};
}

void destroy_patch(void* closure) {
  const interpreter_lock lock;
  delete static_cast<patch_function*>(closure);
}

void load(const python_request& request, const std::string& file) {
  static const bool has_module = (make_module(), true);
  (void)has_module;
  declarations found;
  being_loaded = &found;
  const py::module_ builtins = py::module_::import("builtins");
  // As bytes, so that Python reads it as it would a file: with any byte-order mark, encoding and line ends.
  const py::object code =
      builtins.attr("compile")(py::bytes{request.source, request.source_size}, file, "exec");
  if (!request.only_compiles) builtins.attr("exec")(code, py::dict{py::arg{"__name__"} = request.name});
  for (const auto& [name, body] : found.functions)
    request.add(request.context, name.c_str(),
                {new patch_function{body, file, request.counts}, run_patch, destroy_patch, nullptr, 0});
  request.finish(request.context, found.versions.c_str(), nullptr);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void compart_load_python(const python_request& request) try {
  const shared_scope sharing;
  start_interpreter();
  const interpreter_lock lock;
  const std::string file = std::string{request.name} + ".py";
  try {
    load(request, file);
  } catch (const std::exception&) {
    request.finish(request.context, "", ("it raised " + describe_current_exception(file)).c_str());
  }
  being_loaded = nullptr;
} catch (const std::exception& error) {
  request.finish(request.context, "", error.what());
}

}  // namespace compart::detail::python
