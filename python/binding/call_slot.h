#pragma once
#include <nanobind/nanobind.h>

#include <array>
#include <exception>

#include "base/error.h"

namespace ricci::python {
namespace nb = nanobind;

/// Makes `run(self, inputs, keywords)` the `tp_call` of a class: the shortest way from `f(x)` into C++.
/// `keywords` is a dict, or null.
template <typename Self, nb::object (*Run)(nb::pointer_and_handle<Self>, nb::handle, nb::handle)>
nb::type_slots call_slot() {
  const ternaryfunc call = [](PyObject* self, PyObject* inputs, PyObject* keywords) -> PyObject* {
    try {
      if (!nb::inst_ready(self)) fail("this {} was never initialised", nb::inst_name(self).c_str());
      return Run({nb::inst_ptr<Self>(self), self}, inputs, keywords).release().ptr();
    } catch (...) {
      // Only a bound function passes an exception through nanobind's translators.
      const nb::object raise =
          nb::cpp_function([thrown = std::current_exception()] { std::rethrow_exception(thrown); });
      return PyObject_CallNoArgs(raise.ptr());
    }
  };
  static const std::array<PyType_Slot, 2> slots = {{{Py_tp_call, reinterpret_cast<void*>(call)}, {}}};
  return slots.data();
}

}  // namespace ricci::python
