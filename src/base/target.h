#pragma once
#include <cstdint>
#include <string>
#include <string_view>

namespace ricci {

enum class Device : std::uint8_t { cpu, cuda };

/// The machine that code is made for. A CPU is described as a GPU whose blocks are one warp:
/// the lanes are SIMD lanes, and shared memory is a core's scratch space.
struct Target {
  Device device = Device::cpu;
  std::string name;  ///< As `parse_target` takes it: "cuda:sm_90", "cpu:avx512", "cpu:avx2", "cpu:neon" and so on.
  int sm = 0;        ///< CUDA compute capability, as in 90.
  int lanes = 0;     ///< Threads in a warp, or floats in a SIMD register.
  int cores = 0;     ///< Multiprocessors, or threads.

  int max_threads_per_core = 0;
  int max_blocks_per_core = 0;
  std::int64_t max_shared_bytes = 0;  ///< For one block.
  std::int64_t l1_bytes = 0;          ///< For one core; on a GPU, shared memory comes out of it.
  std::int64_t l2_bytes = 0;          ///< For the whole of a GPU, or for one core of a CPU.

  double clock_hz = 0;
  double memory_bytes_per_second = 0;

  [[nodiscard]] bool is_gpu() const { return device == Device::cuda; }
};

/// A typical machine of the named kind. "cpu" is this machine's processor.
[[nodiscard]] Target parse_target(std::string_view name);

}  // namespace ricci
