#pragma once
#include <chrono>
#include <cstddef>
#include <functional>
#include <vector>

#include "engine/steps.h"

namespace ricci {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// The times of several runs of some work, part by part.
class Samples {
 public:
  explicit Samples(std::size_t parts) : seconds_(parts) {}

  void add(std::size_t part, double seconds) { seconds_[part].push_back(seconds); }
  [[nodiscard]] std::size_t parts() const { return seconds_.size(); }

  /// For each part, the mean of the middle half: as robust as the median, and finer than the clock's ticks.
  [[nodiscard]] std::vector<double> typical() const;
  [[nodiscard]] double total() const;

 private:
  std::vector<std::vector<double>> seconds_;
};

/// Times work on its device. On a GPU, each run starts with nothing of its own in the L2 cache, and the host queues the
/// run while the cache is being flushed. A kernel's time includes the gap that launching it leaves.
class Stopwatch {
 public:
  explicit Stopwatch(const Queue& queue);
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch();

  /// Adds `count` runs, each of `run(0)`, `run(1)` and so on for every part, and waits for them.
  /// Unless `count` is 1, a CPU may run a short part several times over.
  void sample(Samples& samples, int count, const std::function<void(std::size_t)>& run);
  void sample(Samples& samples, int count, const Steps& steps, const Addresses& addresses);

  /// The typical time of each part after a warm-up, from as many runs as fit in about a tenth of a second.
  [[nodiscard]] std::vector<double> time(std::size_t parts, const std::function<void(std::size_t)>& run);

 private:
  void sample_on_gpu(Samples& samples, int count, const std::function<void(std::size_t)>& run);

  const Queue& queue_;
  std::size_t ballast_bytes_;
  QueueMemory ballast_;
  std::vector<CUevent> events_;
  double overhead_seconds_ = 0;  ///< What a pair of events adds.
};

}  // namespace ricci
