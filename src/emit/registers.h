#pragma once
#include <cstdint>
#include <unordered_set>
#include <vector>

#include "lower/kernel.h"

namespace ricci::emitter {

/// The registers that are read somewhere outside the C scope of every assignment.
/// They must be declared ahead of the body; any other is declared where it is assigned.
[[nodiscard]] std::vector<bool> outliving_registers(const Kernel& kernel);

/// Which values may differ between the lanes of a CPU kernel. The rest stay scalar.
class Variance {
 public:
  /// Nothing varies where the threads are not SIMD lanes.
  Variance(const Kernel& kernel, int lanes);

  [[nodiscard]] bool varies(Register value) const { return registers_[value]; }
  [[nodiscard]] bool varies(const Index& index) const;
  [[nodiscard]] bool varies(const Guard& guard) const;

 private:
  void spread(const Statement& statement);
  void mark(Register value, bool varying);
  void mark(const Index& variable, bool varying);

  std::vector<bool> registers_;
  std::unordered_set<std::uint64_t> variables_;  // The hashes of their atoms.
  bool changed_ = false;
};

}  // namespace ricci::emitter
