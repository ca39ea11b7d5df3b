#pragma once
#include "framework.h"

namespace ricci::python {

/// What DLPack cannot say about a PyTorch tensor, asked as cheaply as PyTorch allows.
class TorchAccess {
 public:
  explicit TorchAccess(const Framework& framework) : adapter_(framework.adapter) {}

  /// Whether autograd must see a call on it, in either direction.
  [[nodiscard]] bool is_differentiated(nb::handle tensor) const;
  [[nodiscard]] static bool is_negated_lazily(nb::handle tensor);

  /// Lets autograd notice if a tensor that it saved is overwritten.
  void note_write(nb::handle tensor) const;

  /// A dense tensor, made without PyTorch's dispatcher. Null if it is wanted on a GPU that is not the current one.
  [[nodiscard]] nb::object empty(const DLTensor& wanted, nb::handle shape) const;

 private:
  /// The same for every tensor type, so it can be kept for good.
  [[nodiscard]] nb::handle member(const char* name) const { return nb::getattr(adapter_, name).release(); }

  nb::handle adapter_;
};

}  // namespace ricci::python
