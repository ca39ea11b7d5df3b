#pragma once
#include <cstdint>
#include <optional>
#include <vector>

#include "ricci/dtype.h"

namespace ricci {

/// All that a kernel may assume about one argument.
struct Spec {
  std::vector<std::int64_t> shape;
  DType dtype = DType::float32;
  std::vector<std::int64_t> strides = {};  ///< In elements. Empty means dense and row-major.
  int alignment = 16;                      ///< Bytes that divide the first element's address; at most 16.
  std::vector<int> dynamic = {};           ///< Axes whose size may vary; `shape` has a typical one.
  bool by_value = false;                   ///< A plain number, as opposed to a tensor in memory.
  std::optional<std::int64_t> value = {};  ///< The value of an integer scalar that shapes a range.

  bool operator==(const Spec&) const = default;
};

}  // namespace ricci
