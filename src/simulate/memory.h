#pragma once
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/scalar.h"

namespace ricci::simulator {

/// How far apart two threads are.
enum class Distance : std::uint8_t { none, in_block, in_cluster, in_grid };

/// Which accesses are ordered before the present, in the cluster that is running.
/// Time advances at every barrier. Threads are numbered across the grid.
class Clock {
 public:
  void start_kernel(int block_threads, int cluster_blocks);
  void start_cluster(std::int64_t first_block);
  /// `block` counts within the cluster.
  void block_barrier(int block) { block_synced_[block] = ++now_; }
  void cluster_barrier();

  [[nodiscard]] std::uint32_t now() const { return now_; }
  [[nodiscard]] Distance between(std::int64_t thread, std::int64_t other) const;
  /// Whether `thread` has since met all the threads within `distance` of it.
  [[nodiscard]] bool has_met(std::int64_t thread, Distance distance, std::uint32_t since) const;

 private:
  std::uint32_t now_ = 1;
  std::uint32_t kernel_start_ = 1;
  std::uint32_t cluster_synced_ = 1;
  std::vector<std::uint32_t> block_synced_;
  std::int64_t first_block_ = 0;
  int block_threads_ = 1;
};

/// What undefined memory holds: too large to pass for a subscript.
constexpr std::byte junk{0x7b};

/// A value that may never have been given one.
struct Maybe {
  Scalar value;
  bool defined = true;
  std::array<bool, 2> defined_halves = {};  ///< Of a packed pair that is not defined as a whole.
};

/// Bytes that remember who touched them. Each method throws an `Error` for a race.
class Memory {
 public:
  /// Every access covers whole cells. With `cell_bytes` 0, nothing is ever written, so nothing is remembered.
  Memory(std::span<std::byte> bytes, int cell_bytes, bool defined);

  [[nodiscard]] std::int64_t size() const { return std::ssize(bytes_); }

  /// Who acts on which element.
  struct Place {
    std::int64_t byte;
    DType type;
    std::int64_t thread;
  };
  [[nodiscard]] Maybe load(const Place& place, const Clock& clock);
  /// Returns whether the element is then defined.
  bool store(const Place& place, Maybe value, Reducer merge, bool contended, const Clock& clock);

  /// Between these two calls, any access to the element is an error.
  void start_copy(const Place& place, Maybe value, const Clock& clock);
  void finish_copy(const Place& place, const Clock& clock);

  /// Writes, and forgets the element's past: its caller vouches for the order.
  void replace(const Place& place, Maybe value);

  /// Fails if a thread of another block may still be reading.
  void check_unused(std::int64_t owner, const Clock& clock) const;

 private:
  /// One or more accesses that are not ordered among themselves: the latest, and how far off the others were.
  struct Accesses {
    std::int64_t thread = 0;
    std::uint32_t time = 0;
    Distance spread = Distance::none;

    [[nodiscard]] bool precede(std::int64_t later, const Clock& clock) const;
    void add(std::int64_t later, const Clock& clock);
  };

  struct Cell {
    Accesses reads;
    Accesses writes;
    bool defined = false;
    bool contended = false;
    bool in_flight = false;
  };

  [[nodiscard]] std::span<Cell> cells_at(const Place& place);

  std::span<std::byte> bytes_;
  int cell_shift_;
  std::vector<Cell> cells_;
};

}  // namespace ricci::simulator
