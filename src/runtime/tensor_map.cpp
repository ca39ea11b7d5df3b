#include "runtime/tensor_map.h"

#include <algorithm>
#include <vector>

#include "base/hash.h"
#include "runtime/cuda.h"

namespace ricci {

bool MapLayout::is_empty() const { return std::count(shape.begin(), shape.begin() + rank, 0) > 0; }

CUtensorMapDataType MapLayout::data_type() const {
  switch (element_bytes) {
    case 1: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2: return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case 4: return CU_TENSOR_MAP_DATA_TYPE_UINT32;
    default: return CU_TENSOR_MAP_DATA_TYPE_UINT64;
  }
}

CUtensorMapSwizzle MapLayout::swizzle_mode() const {
  switch (swizzle) {
    case 32: return CU_TENSOR_MAP_SWIZZLE_32B;
    case 64: return CU_TENSOR_MAP_SWIZZLE_64B;
    case 128: return CU_TENSOR_MAP_SWIZZLE_128B;
    default: return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

CUtensorMap tensor_map(const MapLayout& layout, void* address) {
  struct Entry {
    CUtensorMap map{};
    MapLayout layout;
    void* address = nullptr;
  };
  constexpr std::size_t entries = 256;
  thread_local std::vector<Entry> latest(entries);

  Entry& entry = latest[mix(reinterpret_cast<std::uintptr_t>(address), layout.box[1]) % entries];
  if (entry.address == address && entry.layout == layout) return entry.map;
  CUtensorMap map{};
  if (layout.is_empty()) return map;
  constexpr std::array<cuuint32_t, MapLayout::max_rank> every_element{1, 1, 1, 1, 1};
  RICCI_CUDA(cuTensorMapEncodeTiled, &map, layout.data_type(), layout.rank, address, layout.shape.data(),
             layout.strides.data(), layout.box.data(), every_element.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
             layout.swizzle_mode(), CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  entry = {map, layout, address};
  return map;
}

}  // namespace ricci
