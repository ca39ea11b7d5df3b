#pragma once
#include <cstddef>
#include <cstdint>
#include <set>
#include <vector>

#include "engine/problem.h"

namespace ricci {

/// The sizes and strides that calls of one kind have had: calls on one device, with the same types and ranks.
class SizeHistory {
 public:
  explicit SizeHistory(const Signature& first);

  [[nodiscard]] bool is_about(const Signature& signature) const;

  /// Notes a call, and returns its signature with the axes that keep changing marked as dynamic.
  /// A size with only a few values, as the layers of a model give it, is not marked.
  [[nodiscard]] Signature generalize(Signature signature);

 private:
  struct Axis {
    std::set<std::int64_t> sizes;
    std::set<std::int64_t> strides;  ///< Only those that skip elements.
    bool varies = false;
  };
  Signature first_;
  std::size_t calls_ = 0;
  std::vector<std::vector<Axis>> inputs_;
};

}  // namespace ricci
