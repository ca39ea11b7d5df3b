#pragma once
#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "graph/sizes.h"
#include "support/host_tensor.h"

namespace ricci {

/// A copy of a tensor with the strides and the alignment of a spec, and no better. Junk fills the gaps and margins.
class LaidOut {
 public:
  explicit LaidOut(const HostTensor& values) : LaidOut(values, values.spec()) {}
  LaidOut(const HostTensor& values, Spec spec) : spec_(std::move(spec)), size_(bytes_of(spec_.dtype)) {
    spec_.shape = values.shape();
    std::int64_t below = 0;
    std::int64_t above = size_;
    for (size_t axis = 0; axis < spec_.shape.size(); ++axis) {
      const std::int64_t reach = std::max<std::int64_t>(spec_.shape[axis] - 1, 0) * stride(axis) * size_;
      (reach < 0 ? below : above) += std::abs(reach);
    }
    first_ = (below / margin + 2) * margin + std::max(spec_.alignment, size_);
    bytes_.assign(first_ + above + margin, junk);
    for (size_t at = 0; at < values.size(); ++at) store_scalar(&bytes_[place(at)], spec_.dtype, values.scalar(at));
  }

  [[nodiscard]] DLTensor view() {
    return {bytes_.data(),
            {kDLCPU, 0},
            static_cast<int>(spec_.shape.size()),
            to_dlpack(spec_.dtype),
            spec_.shape.data(),
            spec_.strides.empty() ? nullptr : spec_.strides.data(),
            static_cast<std::uint64_t>(first_)};
  }
  [[nodiscard]] std::span<std::byte> bytes() { return bytes_; }

  [[nodiscard]] HostTensor values() const {
    HostTensor dense(spec_.shape, {}, spec_.dtype);
    for (size_t at = 0; at < dense.size(); ++at) dense.set(at, load_scalar(&bytes_[place(at)], spec_.dtype));
    return dense;
  }

  [[nodiscard]] bool junk_is_intact() const {
    std::vector<std::byte> rest = bytes_;
    for (size_t at = values().size(); at-- > 0;) std::fill_n(&rest[place(at)], size_, junk);
    return std::ranges::count(rest, junk) == std::ssize(rest);
  }

 private:
  static constexpr std::int64_t margin = 256;
  static constexpr std::byte junk{0x7b};

  [[nodiscard]] std::int64_t stride(size_t axis) const {
    if (!spec_.strides.empty()) return spec_.strides[axis];
    return std::accumulate(spec_.shape.begin() + axis + 1, spec_.shape.end(), std::int64_t{1}, std::multiplies());
  }

  [[nodiscard]] std::int64_t place(size_t at) const {
    std::int64_t byte = first_;
    for (size_t axis = spec_.shape.size(); axis-- > 0; at /= spec_.shape[axis]) {
      byte += static_cast<std::int64_t>(at % spec_.shape[axis]) * stride(axis) * size_;
    }
    return byte;
  }

  Spec spec_;
  int size_;
  std::int64_t first_ = 0;
  std::vector<std::byte> bytes_;
};

}  // namespace ricci
