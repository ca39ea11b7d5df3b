#pragma once
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ricci/value.h"

namespace ricci {

struct KernelInfo {
  std::string name;
  std::int64_t grid = 0;  ///< Blocks; where sizes are dynamic, at the typical ones.
  int block = 0;          ///< Threads in a block, or SIMD lanes on a CPU.
  int cluster = 1;        ///< Blocks in a cluster.
  std::int64_t shared_bytes = 0;
  int registers = 0;      ///< For one thread. 0 on a CPU.
  int spilled_bytes = 0;  ///< For one thread. 0 on a CPU.
};

/// Median times on the device, without the host's share. A GPU's L2 cache is flushed before each run.
struct Profile {
  double seconds = 0;
  std::vector<double> kernel_seconds;
};

/// A function compiled for one layout of its arguments. It is immutable, thread-safe and cheap to copy,
/// and its code is unloaded when the last copy goes.
class Executor {
 public:
  struct State;
  explicit Executor(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  /// Checks the arguments against those it was compiled for, and runs. On a GPU it only queues the work.
  void run(Values inputs, Outputs outputs, Stream stream = nullptr) const;
  void operator()(Values inputs, Outputs outputs, Stream stream = nullptr) const { run(inputs, outputs, stream); }

  /// Runs on the calling thread's current GPU, or on the CPU, and checks nothing. `arguments` has the address of each
  /// input's and then each result's first element; for a plain number, its address on the host.
  /// `symbols` has the values of `this->symbols()`.
  void run_unchecked(std::span<void* const> arguments, Stream stream = nullptr,
                     std::span<const std::int64_t> symbols = {}) const;

  /// Times the kernels on these inputs, which `stream` may still be writing. The results go to scratch memory.
  [[nodiscard]] Profile profile(Values inputs, Stream stream = nullptr) const;

  /// Runs the kernels on the simulator, whatever the target is. The tensors are on the host.
  void simulate(Values inputs, Outputs outputs) const;

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const std::string& target() const;
  [[nodiscard]] const std::vector<Spec>& inputs() const;
  [[nodiscard]] const std::vector<Spec>& outputs() const;
  /// The names of the sizes and strides that are given at call time.
  [[nodiscard]] std::vector<std::string> symbols() const;
  [[nodiscard]] const std::vector<KernelInfo>& kernels() const;
  /// The scratch memory that one call needs; where sizes are dynamic, at the typical ones.
  [[nodiscard]] std::int64_t workspace_bytes() const;

  /// The generated CUDA or C.
  [[nodiscard]] const std::string& source() const;
  /// Text that `Function::compile` takes back.
  [[nodiscard]] const std::string& schedule() const;
  /// What was fused, where each tensor lives, and what the cost model expects.
  [[nodiscard]] std::string explain() const;

  [[nodiscard]] const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

/// Waits for every GPU that Ricci has used, then throws if a kernel met a subscript out of range.
void synchronize();

}  // namespace ricci
