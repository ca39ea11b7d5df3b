#pragma once
#include <dlpack/dlpack.h>

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace ricci {

/// The most that some of the sizes that vary may be, by their names.
using SizeLimits = std::map<std::string, std::int64_t>;

/// The values that the symbols of a graph or plan have in one call.
class Sizes {
 public:
  Sizes() = default;
  /// Reads each symbol from the tensors, whose ranks are right. Tensors without strides are dense.
  /// Throws an `Error` if a symbol is outside its bounds or an assumption fails.
  Sizes(std::span<const Symbol> symbols, std::span<const Assumption> assumptions, std::span<const DLTensor> arguments);
  /// Likewise, from one value for each symbol.
  Sizes(std::span<const Symbol> symbols, std::span<const Assumption> assumptions, std::span<const std::int64_t> values);

  /// The value of an expression of the symbols.
  [[nodiscard]] std::int64_t operator()(const Index& index) const;

 private:
  std::vector<std::pair<std::uint64_t, std::int64_t>> values_;  // Under the hashes of the symbols' atoms.
};

/// In elements, whether or not the tensor has strides.
[[nodiscard]] std::int64_t stride_of(const DLTensor& tensor, int axis);

}  // namespace ricci
