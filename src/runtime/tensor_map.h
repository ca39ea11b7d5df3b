#pragma once
#include <cuda.h>

#include <array>
#include <cstdint>

namespace ricci {

/// How the copy engine cuts a tensor into boxes, in the driver's terms: the contiguous axis comes first.
struct MapLayout {
  static constexpr int max_rank = 5;

  unsigned rank = 0;
  int element_bytes = 0;
  int swizzle = 0;  ///< The bytes in a swizzled row of shared memory.
  std::array<cuuint64_t, max_rank> shape{};
  std::array<cuuint64_t, max_rank - 1> strides{};  ///< In bytes, from the second axis on.
  std::array<cuuint32_t, max_rank> box{};

  bool operator==(const MapLayout&) const = default;

  [[nodiscard]] bool is_empty() const;
  [[nodiscard]] CUtensorMapDataType data_type() const;
  [[nodiscard]] CUtensorMapSwizzle swizzle_mode() const;
};

/// Needs a `GpuScope`. Each thread remembers its latest maps. That of an empty tensor is blank, and must not be used.
[[nodiscard]] CUtensorMap tensor_map(const MapLayout& layout, void* address);

}  // namespace ricci
