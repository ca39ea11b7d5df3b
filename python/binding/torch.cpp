#include "torch.h"

#include <algorithm>

#include "ricci/value.h"

namespace ricci::python {

bool TorchAccess::is_differentiated(nb::handle tensor) const {
  static const nb::handle requires_grad = interned("requires_grad");
  static const nb::handle is_grad_enabled = member("is_grad_enabled");
  static const nb::handle forward_ad = member("forward_ad");
  static const nb::handle current_level = interned("_current_level");
  if (nb::getattr(tensor, requires_grad).is(Py_True) && is_grad_enabled().is(Py_True)) return true;
  return PyLong_AsLong(nb::getattr(forward_ad, current_level).ptr()) >= 0 &&
         adapter_.attr("has_tangent")(tensor).is(Py_True);
}

bool TorchAccess::is_negated_lazily(nb::handle tensor) {
  static const nb::handle is_neg = interned("is_neg");
  return tensor.attr(is_neg)().is(Py_True);
}

void TorchAccess::note_write(nb::handle tensor) const {
  static const nb::handle increment_versions = member("increment_versions");
  increment_versions(nb::make_tuple(tensor));
}

nb::object TorchAccess::empty(const DLTensor& wanted, nb::handle shape) const {
  static const nb::handle empty_on_cpu = member("empty_on_cpu");
  static const nb::handle empty_on_gpu = member("empty_on_gpu");
  static const nb::handle current_gpu = member("current_gpu");
  static const nb::handle dtypes = member("dtypes");
  const bool is_on_cpu = wanted.device.device_type == kDLCPU;
  if (!is_on_cpu && nb::cast<int>(current_gpu()) != wanted.device.device_id) return {};

  const nb::object strides = nb::steal(PyTuple_New(wanted.ndim));
  std::uint64_t stride = 1;  // It may wrap, but PyTorch then refuses the shape.
  for (int axis = wanted.ndim - 1; axis >= 0; --axis) {
    PyTuple_SetItem(strides.ptr(), axis, PyLong_FromUnsignedLongLong(stride));
    stride *= std::max<std::int64_t>(wanted.shape[axis], 1);
  }
  const nb::object dtype = dtypes[python_name(*from_dlpack(wanted.dtype))];
  return (is_on_cpu ? empty_on_cpu : empty_on_gpu)(shape, strides, dtype);
}

}  // namespace ricci::python
