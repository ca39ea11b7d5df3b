#pragma once
#include <ricci/ricci.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "driver.h"

namespace example {

using Sizes = std::vector<std::int64_t>;

/// A minimal strided tensor, on the CPU or the current GPU. Copies share their memory.
class Tensor {
 public:
  Tensor(Sizes shape, ricci::DType type, DLDevice device)
      : shape_(std::move(shape)), strides_(shape_.size()), type_(ricci::to_dlpack(type)), device_(device) {
    std::exclusive_scan(shape_.rbegin(), shape_.rend(), strides_.rbegin(), std::int64_t{1}, std::multiplies());
    if (device.device_type == kDLCUDA) {
      void* address = nullptr;
      driver("cuMemAlloc_v2", &address, bytes());
      memory_.reset(address, driver_function<void*>("cuMemFree_v2"));
    } else {
      memory_.reset(std::aligned_alloc(256, (bytes() + 255) / 256 * 256), std::free);
    }
  }

  /// Other sizes and strides over the same memory, from `offset` elements on.
  [[nodiscard]] Tensor strided(Sizes shape, Sizes strides, std::int64_t offset = 0) const {
    Tensor other = *this;
    other.shape_ = std::move(shape);
    other.strides_ = std::move(strides);
    other.byte_offset_ += offset * type_.bits / 8;
    return other;
  }

  [[nodiscard]] DLTensor view() const {
    auto* shape = const_cast<std::int64_t*>(shape_.data());
    auto* strides = const_cast<std::int64_t*>(strides_.data());
    return {data(), device_, static_cast<int>(shape_.size()), type_, shape, strides, byte_offset_};
  }

  [[nodiscard]] void* data() const { return memory_.get(); }
  [[nodiscard]] std::size_t bytes() const {
    return std::ranges::fold_left(shape_, std::int64_t{type_.bits / 8}, std::multiplies());
  }

 private:
  Sizes shape_;
  Sizes strides_;
  DLDataType type_;
  DLDevice device_;
  std::shared_ptr<void> memory_;
  std::uint64_t byte_offset_ = 0;
};

}  // namespace example
