#pragma once
#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ricci/spec.h"

namespace ricci {

inline std::byte* first_element(const DLTensor& tensor) {
  return static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
}

/// What a kernel may assume about a tensor. One whose elements are themselves misaligned counts as aligned,
/// for it must be copied. Errors call it `name`.
[[nodiscard]] Spec spec_of(const DLTensor& tensor, const std::string& name);

/// Gives equal layouts equal specs: no strides if they are dense, and 0 for an axis of size 1.
/// Throws if the spec makes no sense.
[[nodiscard]] Spec normalized(Spec spec, const std::string& name);

/// The spec's strides, or the dense ones.
[[nodiscard]] std::vector<std::int64_t> strides_of(const Spec& spec);
[[nodiscard]] std::int64_t element_count(const Spec& spec);

/// A tensor with this layout, whose first element is at `data`. It refers to the spec.
[[nodiscard]] DLTensor view_of(const Spec& spec, void* data, DLDevice device = {kDLCPU, 0});

/// As in "float(3,4) with strides (1,3)".
[[nodiscard]] std::string to_string(const Spec& spec);

/// The bytes that a tensor spans, counted from its first element.
struct ByteRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::size_t size() const { return end - begin; }
};

[[nodiscard]] ByteRange range_of(const Spec& spec);

/// Whether two tensors share a byte, where the second starts `distance` bytes after the first. Interleaved tensors
/// do not. This and the next say true for layouts that are too tangled to decide quickly.
[[nodiscard]] bool overlap(const Spec& first, const Spec& second, std::int64_t distance);
[[nodiscard]] bool overlaps_itself(const Spec& spec);

}  // namespace ricci
