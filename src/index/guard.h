#pragma once
#include "index/index.h"

namespace ricci {

/// A condition on indices: it holds where none of its tests is negative.
/// It keeps only the tests that are neither proved nor implied by another.
class Guard {
 public:
  /// Adds `test >= 0`.
  Guard& require(const Index& test);
  /// Adds `0 <= index < extent`.
  Guard& require_within(const Index& index, const Index& extent);
  Guard& require(const Guard& other);

  [[nodiscard]] const std::vector<Index>& tests() const { return tests_; }
  [[nodiscard]] bool always_holds() const { return tests_.empty(); }
  [[nodiscard]] bool never_holds() const { return tests_.size() == 1 && tests_.front().constant(); }
  [[nodiscard]] std::uint64_t hash() const { return hash_of(tests_); }
  bool operator==(const Guard&) const = default;

 private:
  std::vector<Index> tests_;  // In a canonical order.
};

/// The values `begin:end` of a counter.
struct StepRange {
  Index begin;
  Index end;

  /// Narrows the range to where `test >= 0`, if the test is linear in the counter, and says whether it was.
  bool require(const Index& test, const Index& counter);
};

[[nodiscard]] std::string to_string(const Guard& guard);

}  // namespace ricci
