#pragma once
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ricci {

/// Where the copies of a factor run, from the outermost in an index to the innermost.
enum class Level : std::uint8_t {
  cluster,    ///< On the blocks of a cluster.
  serial,     ///< One after another, in a loop.
  warp,       ///< On threads that are far apart.
  registers,  ///< In one thread, unrolled.
  lane,       ///< On neighbouring threads, or SIMD lanes.
  vector,     ///< In one thread, unrolled, on consecutive elements.
};

constexpr std::array levels{Level::cluster, Level::serial, Level::warp, Level::registers, Level::lane, Level::vector};

/// An axis as a product of factors, one for each level. What is left of its extent goes to the grid, or
/// to a loop if the axis is reduced. The factors need not divide the extent.
struct Split {
  std::string axis;
  std::array<int, levels.size()> factors{1, 1, 1, 1, 1, 1};
  bool align = false;    ///< Starts each row early, at an address that its vectors divide.
  bool reverse = false;  ///< Hands its last tiles to the first blocks, for when those take longest.

  int& operator[](Level level) { return factors.at(static_cast<size_t>(level)); }
  int operator[](Level level) const { return factors.at(static_cast<size_t>(level)); }
  /// The product of the factors from `outermost` inwards.
  [[nodiscard]] std::int64_t tile(Level outermost = Level::cluster) const;
  [[nodiscard]] int unrolled() const { return (*this)[Level::registers] * (*this)[Level::vector]; }
  [[nodiscard]] int threads() const { return (*this)[Level::warp] * (*this)[Level::lane]; }
  bool operator==(const Split&) const = default;
};

/// The loops that compute one tensor, and all that is inlined into it.
struct Nest {
  std::string tensor;
  /// Their order is that of threads and blocks, the last varying fastest. An axis that is not here is not split.
  std::vector<Split> splits = {};
  int unroll = 1;  ///< Copies of the body of each innermost reduction loop.

  [[nodiscard]] Split split_of(std::string_view axis) const;
  /// The product of one level's factors.
  [[nodiscard]] std::int64_t count(Level level) const;
  bool operator==(const Nest&) const = default;
};

/// A tensor in shared memory: the box of it that a block reads, or that one step of a loop does.
/// The box is dealt out among the block's threads, so its own axes have only `vector` factors.
struct Staging {
  Nest nest;
  std::string loop = {};  ///< The axis whose steps refill it; empty for once in a block.
  int innermost = -1;     ///< The dimension that is contiguous, if not the last.

  [[nodiscard]] const std::string& tensor() const { return nest.tensor; }
  bool operator==(const Staging&) const = default;
};

/// One launch. Whatever it needs, that is neither staged nor written by an earlier kernel, is inlined.
struct KernelSchedule {
  Nest leader;  ///< The first tensor written. Its splits shape the grid and the block.
  /// The others. One whose axes are all the leader's is computed at the leader's points, with its splits.
  std::vector<Nest> followers = {};
  std::vector<Staging> staged = {};
  int depth = 1;                ///< Steps of a loop whose boxes are in shared memory at once.
  int min_blocks = 0;           ///< Blocks that must fit in a multiprocessor; 0 leaves that to the compiler.
  bool one_pass = false;        ///< Sums that depend on a maximum or a mean run in its loop.
  bool split_edges = false;     ///< Blocks that touch no edge run a copy of the body that has no guards.
  bool through_shared = false;  ///< The leader's tile is gathered in shared memory, and stored in order.
  bool early_loads = false;     ///< What is needed after a loop or a barrier is loaded before it.
  bool exclusive = false;       ///< A scatter's colliding axes stay in one thread, so it needs no atomics.
  /// Sums of 16-bit products run on tensor cores, a warp or four warps at a time. All the axes that have
  /// `lane 8` then share one digit of the lane's number, and those that have `lane 4` the other.
  bool mma = false;
  bool wgmma = false;
  bool tma = false;  ///< A producer thread fills the loops' boxes, with the copy engine.

  [[nodiscard]] bool uses_tensor_cores() const { return mma || wgmma; }
  [[nodiscard]] std::int64_t threads() const {
    return leader.count(Level::warp) * (uses_tensor_cores() ? 32 : leader.count(Level::lane));
  }
  bool operator==(const KernelSchedule&) const = default;
};

/// The algebraic rewrites that come before all else, in this order.
struct Rewrites {
  bool flatten = false;
  bool factor = false;
  bool separate = false;
  bool pieces = false;
  bool repack = false;
  int split = 1;  ///< Parts into which long reductions are cut.

  bool operator==(const Rewrites&) const = default;
};

/// Every decision about how a graph runs, as plain data. docs/schedules.md has the text form.
struct Schedule {
  Rewrites rewrites = {};
  std::vector<KernelSchedule> kernels = {};
  bool partial = false;  ///< What it does not name is left to the search.

  bool operator==(const Schedule&) const = default;
};

[[nodiscard]] std::string to_string(const KernelSchedule& kernel);
[[nodiscard]] std::string to_string(const Schedule& schedule);
[[nodiscard]] Schedule parse_schedule(std::string_view text);

}  // namespace ricci
