#pragma once
#include <cstdint>
#include <future>
#include <mutex>
#include <optional>
#include <stop_token>
#include <unordered_map>

#include "engine/routine.h"
#include "engine/tuning/worker_process.h"

namespace ricci {

/// Compiles candidates' kernels for one thread. NVRTC runs in a process of its own: threads that share it queue for a
/// lock, which limits them to about a hundred compiles a second.
class CandidateCompiler {
 public:
  CandidateCompiler(const Target& target, std::stop_token stop);

  [[nodiscard]] SharedKernel compile(const KernelSource& source);

 private:
  const Target& target_;
  std::stop_token stop_;
  std::optional<WorkerProcess> worker_;
};

/// Compiles each distinct kernel once: candidates with several kernels mostly differ in one. It is thread-safe.
class KernelMemo {
 public:
  /// Fills in the draft's kernels.
  void compile(Draft& draft, CandidateCompiler& compiler);

 private:
  std::mutex mutex_;
  std::unordered_map<std::uint64_t, std::shared_future<SharedKernel>> kernels_;
};

}  // namespace ricci
