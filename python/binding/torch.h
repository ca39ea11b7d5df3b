#pragma once
#include <array>
#include <cstddef>
#include <cstdint>

#include "framework.h"

namespace ricci::python {

/// What DLPack cannot say about a PyTorch tensor. Asking Python would take longer than all the rest of a call, so this
/// calls the functions that PyTorch's libraries export.
class TorchAccess {
 public:
  /// Throws if this PyTorch lacks something. `adapter` is a `ricci._torch.Torch`.
  explicit TorchAccess(nb::handle adapter);

  /// Whether autograd must see a call on it, in reverse mode.
  [[nodiscard]] bool requires_grad(nb::handle tensor) const {
    return requires_grad_(*tensor_in(tensor)) && is_grad_enabled_();
  }
  [[nodiscard]] bool is_negated_lazily(nb::handle tensor) const { return is_neg_(tensor_in(tensor)); }

  /// Whether this thread has a mode in which PyTorch may need to see a call: it records or carries tangents.
  [[nodiscard]] bool may_be_watching() const;

  /// Lets autograd notice if a tensor that it saved is overwritten.
  void note_write(nb::handle tensor) const {
    if (!is_inference_(tensor_in(tensor))) bump_version_(tensor_in(tensor));
  }

  /// A dense tensor, made without PyTorch's dispatcher. Null if it is wanted on a GPU that is not the current one.
  [[nodiscard]] nb::object empty(const DLTensor& wanted, nb::handle shape) const;

 private:
  /// An `at::Tensor`, which is the address of its `TensorImpl`.
  using Tensor = const void*;

  [[nodiscard]] static const Tensor* tensor_in(nb::handle object) {
    return reinterpret_cast<const Tensor*>(reinterpret_cast<const std::byte*>(object.ptr()) + sizeof(PyObject));
  }

  bool (*requires_grad_)(Tensor);
  bool (*is_grad_enabled_)();
  bool (*is_neg_)(const Tensor*);
  bool (*is_inference_)(const Tensor*);
  void (*bump_version_)(const Tensor*);
  bool (*has_dispatch_key_)(std::uint16_t);

  std::array<std::uint16_t, 3> recording_keys_;
  nb::handle forward_ad_;
  nb::handle empty_on_cpu_;
  nb::handle empty_on_gpu_;
  nb::handle current_gpu_;
  nb::handle dtypes_;
};

}  // namespace ricci::python
