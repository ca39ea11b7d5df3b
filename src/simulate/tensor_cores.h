#pragma once
#include <array>

#include "simulate/copy_engine.h"

namespace ricci::simulator {

/// Runs the matrix instructions. Each step of a product rounds once, to nearest; the hardware's last bits differ.
class TensorCores : public CopyEngine {
 protected:
  using CopyEngine::CopyEngine;

  using CopyEngine::execute;
  void execute(const Pack& it);
  void execute(const LoadMatrices& it);
  void execute(const WarpProduct& it);
  void execute(const GroupProduct& it);

  /// Reads two 16-bit elements into one register.
  [[nodiscard]] Maybe load_pair(Memory& memory, Memory::Place place);

 private:
  /// What one row or column of the result is multiplied from.
  struct Row {
    std::array<double, 16> values{};
    bool defined = true;
  };
  using Rows = std::vector<Row>;

  /// The `count` rows, 8 or 16, that a warp holds.
  [[nodiscard]] Rows rows_in(std::span<const Register> fragment, int count, int warp_start, DType type);
  /// Those that the four warps from `thread_` on read.
  [[nodiscard]] Rows rows_in(const MatrixView& view, int count);
  /// Copies `from` to `sums`; without any, they start at zero.
  void start_sums(std::span<const Register> sums, std::span<const Register> from);
  void accumulate(std::span<const Register> sums, std::span<const Row> a, const Rows& b, int warp_start);
};

}  // namespace ricci::simulator
