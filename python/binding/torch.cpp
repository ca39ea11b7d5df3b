#include "torch.h"

#include <dlfcn.h>
#include <nanobind/stl/array.h>

#include <algorithm>

#include "base/error.h"
#include "ricci/value.h"

namespace ricci::python {

TorchAccess::TorchAccess(nb::handle adapter) {
  const auto member = [&](const char* name) { return nb::getattr(adapter, name).release(); };
  void* library = dlopen(nb::cast<const char*>(member("library")), RTLD_NOW | RTLD_NOLOAD);
  const auto find = [&]<typename Pointer>(Pointer& function, const char* symbol) {
    function = reinterpret_cast<Pointer>(dlsym(library, symbol));
    if (!function) fail("Ricci cannot use this PyTorch, which lacks {}", symbol);
  };
  find(requires_grad_, "_ZNK3c1010TensorImpl13requires_gradEv");
  find(is_grad_enabled_, "_ZN3c108GradMode10is_enabledEv");
  find(is_neg_, "_ZN2at6native6is_negERKNS_6TensorE");
  find(is_inference_, "_ZN2at6native12is_inferenceERKNS_6TensorE");
  find(bump_version_, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE");
  find(has_dispatch_key_, "_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE");
  const nb::handle sample = member("sample");
  if (*tensor_in(sample) != PyLong_AsVoidPtr(nb::getattr(sample, "_cdata").ptr()))
    fail("Ricci cannot use this PyTorch, whose tensors are laid out in a way that it does not know");

  recording_keys_ = nb::cast<decltype(recording_keys_)>(member("recording_keys"));
  forward_ad_ = member("forward_ad");
  empty_on_cpu_ = member("empty_on_cpu");
  empty_on_gpu_ = member("empty_on_gpu");
  current_gpu_ = member("current_gpu");
  dtypes_ = member("dtypes");
}

bool TorchAccess::may_be_watching() const {
  static const nb::handle current_level = interned("_current_level");
  return std::ranges::any_of(recording_keys_, has_dispatch_key_) ||
         PyLong_AsLong(nb::getattr(forward_ad_, current_level).ptr()) >= 0;
}

nb::object TorchAccess::empty(const DLTensor& wanted, nb::handle shape) const {
  const bool is_on_cpu = wanted.device.device_type == kDLCPU;
  if (!is_on_cpu && nb::cast<int>(current_gpu_()) != wanted.device.device_id) return {};

  const nb::object strides = nb::steal(PyTuple_New(wanted.ndim));
  std::uint64_t stride = 1;  // It may wrap, but PyTorch then refuses the shape.
  for (int axis = wanted.ndim - 1; axis >= 0; --axis) {
    PyTuple_SetItem(strides.ptr(), axis, PyLong_FromUnsignedLongLong(stride));
    stride *= std::max<std::int64_t>(wanted.shape[axis], 1);
  }
  const nb::object dtype = dtypes_[python_name(*from_dlpack(wanted.dtype))];
  return (is_on_cpu ? empty_on_cpu_ : empty_on_gpu_)(shape, strides, dtype);
}

}  // namespace ricci::python
