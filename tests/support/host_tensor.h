#pragma once
#include <dlpack/dlpack.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "base/scalar.h"
#include "ricci/spec.h"
#include "ricci/value.h"

namespace ricci {

/// A dense tensor that owns its elements. They are numbered in row-major order.
class HostTensor {
 public:
  /// Elements without a value are 0.
  explicit HostTensor(std::vector<std::int64_t> shape, const std::vector<double>& values = {},
                      DType dtype = DType::float32)
      : shape_(std::move(shape)), dtype_(dtype), bytes_(size() * bytes_of(dtype)) {
    for (size_t at = 0; at < values.size(); ++at) set(at, values[at]);
  }

  /// Uniform in `low:high`, and rounded down for an integer type.
  static HostTensor random(std::vector<std::int64_t> shape, DType dtype, std::uint64_t seed, double low = -1,
                           double high = 1) {
    HostTensor tensor(std::move(shape), {}, dtype);
    std::mt19937_64 generator(seed);
    for (size_t at = 0; at < tensor.size(); ++at) {
      const double value = low + (high - low) * static_cast<double>(generator() >> 11U) * 0x1p-53;
      tensor.set(at, is_float(dtype) ? value : std::floor(value));
    }
    return tensor;
  }

  [[nodiscard]] const std::vector<std::int64_t>& shape() const { return shape_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] Spec spec() const { return {shape_, dtype_}; }
  [[nodiscard]] size_t size() const { return std::ranges::fold_left(shape_, size_t{1}, std::multiplies()); }

  [[nodiscard]] Scalar scalar(size_t at) const { return load_scalar(&bytes_.at(at * bytes_of(dtype_)), dtype_); }
  [[nodiscard]] double operator[](size_t at) const { return scalar(at).as_real(); }
  void set(size_t at, Scalar value) { store_scalar(&bytes_.at(at * bytes_of(dtype_)), dtype_, value); }
  void set(size_t at, double value) { set(at, Scalar::real(value, DType::float64)); }

  [[nodiscard]] std::vector<double> values() const {
    std::vector<double> all;
    for (size_t at = 0; at < size(); ++at) all.push_back((*this)[at]);
    return all;
  }

  /// A view through which the elements may be written.
  [[nodiscard]] DLTensor view() {
    return {bytes_.data(), {kDLCPU, 0}, static_cast<int>(shape_.size()), to_dlpack(dtype_), shape_.data(), nullptr, 0};
  }

 private:
  std::vector<std::int64_t> shape_;
  DType dtype_;
  std::vector<std::byte> bytes_;
};

inline std::vector<DLTensor> views_of(std::span<HostTensor> tensors) {
  std::vector<DLTensor> views;
  for (HostTensor& tensor : tensors) views.push_back(tensor.view());
  return views;
}

inline std::vector<Spec> specs_of(std::span<const HostTensor> tensors) {
  std::vector<Spec> specs;
  for (const HostTensor& tensor : tensors) specs.push_back(tensor.spec());
  return specs;
}

}  // namespace ricci
