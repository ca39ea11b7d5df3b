#pragma once
#include "search/model/features.h"
#include "search/space/space.h"

namespace ricci {

/// A kernel's stages and reads, boiled down to the numbers that a sketch needs.
struct Outline {
  struct Axis {
    std::string name;
    double extent;
  };

  /// One subscript of reads that differ only by constants.
  struct Subscript {
    std::vector<std::pair<size_t, double>> steps;  ///< The reader's axes that it follows, and how fast.
    std::set<std::int64_t> shifts;
    double extent;
  };

  struct Access {
    size_t source;   ///< A position in `nodes`.
    size_t pattern;  ///< Shared by the accesses of other stages that read the same elements.
    std::vector<Subscript> subscripts;
    double reads = 0;
  };

  struct Node {
    std::string name;
    bool in_memory;
    int bytes;
    std::vector<Axis> axes;  ///< Its own, and then those that it reduces.
    size_t rank;
    size_t contiguous;    ///< The dimension that is so in memory; `rank` if none is.
    Work work = {};       ///< At each point.
    double products = 0;  ///< Those that tensor cores could do at each point.
    std::vector<Access> accesses = {};
  };

  explicit Outline(const KernelSpace& space);

  [[nodiscard]] size_t find(std::string_view name) const;

  std::vector<Node> nodes;  ///< Producers first.
  size_t patterns = 0;
  double least_issued = 0;  ///< By all threads together, if nothing is computed twice.
};

}  // namespace ricci
