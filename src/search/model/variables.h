#pragma once
#include <optional>
#include <set>

#include "lower/lanes.h"
#include "search/model/traffic.h"

namespace ricci {

[[nodiscard]] double mean_of(const LaneValues& samples);

/// What a walk over a GPU kernel knows of its index variables, where it stands. Sizes have their typical values.
class Variables {
 public:
  Variables(const Kernel& kernel, const Graph& graph);

  void define(const Let& let);
  /// `source` is the address that the value came from, if any.
  void define(const LetFromValue& let, const Index* source);

  struct Trips {
    double mean;
    double most;
  };
  Trips enter(const For& loop);
  void leave();
  [[nodiscard]] size_t open_loops() const { return loops_.size(); }

  [[nodiscard]] Index fixed(const Index& index) const;
  /// At the first step of every loop.
  [[nodiscard]] LaneValues in_first_warp(const Index& index) const { return lanes_(fixed(index)); }
  [[nodiscard]] double chance_of(const Guard& guard) const;
  [[nodiscard]] bool differs_between_lanes(const Index& index) const;
  [[nodiscard]] bool follows_thread(const Index& index) const;
  /// Whether the innermost loop changes it.
  [[nodiscard]] bool changes(const Atom& atom) const;

  /// Sets how far a stream's offset ranges, and how often the open loops repeat it.
  void describe(Stream& stream) const;
  /// A new variable that one statement runs over by itself.
  Index sweep(const std::string& name, int extent);
  /// The digits of the block's number, the slowest first.
  [[nodiscard]] std::span<const Index> grid() const { return grid_; }

 private:
  using Names = std::set<std::uint64_t>;
  struct Loop {
    Index counter;
    double trips;
    Names changing_outside;
    std::optional<double> trips_outside;  // If it has taken those over.
  };

  const Kernel& kernel_;
  const Graph& graph_;
  std::vector<Index> symbols_;
  std::vector<Index> typical_sizes_;
  Lanes lanes_;
  Lanes samples_;  // Random threads of random blocks, at random steps.
  std::vector<Loop> loops_;
  std::vector<Index> grid_;
  Spans spans_;
  Names changing_;
  Names aliases_;  // Each stands for a counter.
  Names per_thread_;
  Names from_data_;
};

}  // namespace ricci
