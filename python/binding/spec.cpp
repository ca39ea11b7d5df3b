#include "ricci/spec.h"

#include <nanobind/operators.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "framework.h"

namespace ricci::python {
namespace {

using namespace nb::literals;
using Integers = std::vector<std::int64_t>;
using IntegerTuple = nb::typed<nb::tuple, int, nb::ellipsis>;

void construct(Spec* spec, Integers shape, nb::handle dtype, Integers strides, int alignment, std::vector<int> dynamic,
               bool by_value, std::optional<std::int64_t> value) {
  new (spec)
      Spec{std::move(shape), dtype_from(dtype), std::move(strides), alignment, std::move(dynamic), by_value, value};
}

nb::tuple dynamic_axes(const Spec& spec) { return to_tuple(Integers(std::from_range, spec.dynamic)); }

nb::tuple fields(const Spec& spec) {
  return nb::make_tuple(to_tuple(spec.shape), python_name(spec.dtype), to_tuple(spec.strides), spec.alignment,
                        dynamic_axes(spec), spec.by_value, spec.value);
}

/// Leaves out the fields that have their defaults.
nb::str represent(const Spec& spec) {
  const nb::tuple values = fields(spec);
  const nb::tuple defaults = fields({});
  nb::str text = nb::str("Spec({!r}, {!r}").format(values[0], values[1]);
  std::size_t position = 2;
  for (const char* name : {"strides", "alignment", "dynamic", "by_value", "value"}) {
    if (!values[position].equal(defaults[position])) text = nb::str("{}, {}={!r}").format(text, name, values[position]);
    ++position;
  }
  return nb::str("{})").format(text);
}

}  // namespace

void bind_spec(nb::module_& module) {
  nb::class_<Spec>(module, "Spec", "A tensor's shape, type and layout. It stands for the tensor where nothing is run.")
      .def("__init__", construct, "shape"_a, "dtype"_a = "float32", "strides"_a = nb::tuple(), "alignment"_a = 16,
           "dynamic"_a = nb::tuple(), "by_value"_a = false, "value"_a = nb::none())
      .def_prop_ro("shape", [](const Spec& spec) { return IntegerTuple(to_tuple(spec.shape)); })
      .def_prop_ro(
          "dtype", [](const Spec& spec) { return nb::borrow<nb::str>(python_name(spec.dtype)); },
          "NumPy's name for the element type.")
      .def_prop_ro(
          "strides", [](const Spec& spec) { return IntegerTuple(to_tuple(spec.strides)); },
          "In elements. Empty means dense and row-major.")
      .def_ro("alignment", &Spec::alignment, "Bytes that divide the first element's address; at most 16.")
      .def_prop_ro(
          "dynamic", [](const Spec& spec) { return IntegerTuple(dynamic_axes(spec)); },
          "The axes whose size may vary from call to call.")
      .def_ro("by_value", &Spec::by_value, "Whether it is a plain number, as opposed to a tensor in memory.")
      .def_ro("value", &Spec::value, "The value of an integer scalar that shapes a range.")
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression): nanobind's way to name an operator.
      .def("__hash__", [](const Spec& spec) { return nb::hash(fields(spec)); })
      .def("__reduce__", [](const Spec& spec) { return nb::make_tuple(nb::type<Spec>(), fields(spec)); })
      .def("__repr__", represent);
}

}  // namespace ricci::python
