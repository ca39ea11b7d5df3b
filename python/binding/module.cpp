#include "bindings.h"
#include "framework.h"
#include "ricci/error.h"

namespace ricci::python {

nb::handle error_type() {
  static const nb::handle type = PyErr_NewExceptionWithDoc("_core.Error", "Anything that Ricci refuses or fails to do.",
                                                           PyExc_RuntimeError, nullptr);
  return type;
}

nb::str to_text(std::string_view bytes) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), "replace"));
}

nb::tuple to_tuple(std::span<const std::int64_t> numbers) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(numbers)));
  for (std::size_t i = 0; i < numbers.size(); ++i) PyTuple_SetItem(tuple.ptr(), i, PyLong_FromLongLong(numbers[i]));
  return tuple;
}

namespace {

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetObject(error_type().ptr(), to_text(error.what()).ptr());
  }
}

/// Puts `__call__` back in the class's dict without telling its slots.
nb::handle keep_native_call(nb::handle type) {
  const nb::object call = nb::getattr(type, "__call__");
  nb::delattr(type, "__call__");
  nb::steal(PyObject_GenericGetDict(type.ptr(), nullptr))["__call__"] = call;
  PyType_Modified(reinterpret_cast<PyTypeObject*>(type.ptr()));
  return type;
}

void bind_route(nb::module_& module) {
  nb::enum_<Route>(module, "Route", "The quickest way to the contents of one Python type.")
      .value("NONE", Route::none)
      .value("SPEC", Route::spec)
      .value("NUMBER", Route::number)
      .value("NUMPY", Route::numpy)
      .value("TORCH", Route::torch)
      .value("DLPACK", Route::dlpack)
      .value("TRACED", Route::traced);
}

}  // namespace
}  // namespace ricci::python

NB_MODULE(_core, module) {
  using namespace ricci::python;
  nb::set_leak_warnings(false);  // `framework_of` keeps its types for good.
  module.attr("version") = RICCI_VERSION;
  module.attr("Error") = error_type();
  nb::register_exception_translator(translate_error);
  module.def("keep_native_call", keep_native_call, nb::sig("def keep_native_call(kind: type, /) -> object"),
             "Lets calls go straight to the native base class. Only tracers then see the class's own `__call__`.");
  bind_route(module);
  bind_spec(module);
  bind_executor(module);
  bind_function(module);
  bind_cuda_module(module);
  bind_operator(module);
  bind_profiler(module);
  bind_environment(module);
  bind_symbolic_shapes(module);
  bind_explorer(module);
  bind_xla(module);
  bind_bare_launch(module);
}
