#pragma once
#include <cstdint>
#include <string>
#include <vector>

#include "ricci/options.h"
#include "support/host_tensor.h"

namespace ricci::random_tests {

/// Lowering a limit keeps the rest of a seed's program as it was, which is how a failure is shrunk.
struct Limits {
  int statements = 5;
  int depth = 3;  ///< Of an expression.
  int size = 2048;
};

struct RandomProgram {
  std::string source;
  std::vector<HostTensor> inputs;
  bool has_16_bit_floats = false;
};

/// A valid program over the whole language, at awkward sizes. It compares and rounds only values that are exact in any
/// order of evaluation, so every legal schedule gives nearly the same result. A few have a subscript out of range.
[[nodiscard]] RandomProgram random_program(std::uint64_t seed, const Limits& limits);

/// Sums of products that tensor cores can run: batched, gated, over windows, chained, or as attention.
[[nodiscard]] RandomProgram random_products(std::uint64_t seed, const Limits& limits);

}  // namespace ricci::random_tests
