#include "engine/tuning/stopwatch.h"

#include <algorithm>
#include <numeric>

#include "engine/tuning/helpers.h"

namespace ricci {
namespace {

std::size_t ballast_bytes_for(const Gpu* gpu) {
  constexpr std::int64_t least = 32 << 20;
  return gpu ? align_up(std::max(least, gpu->target.l2_bytes * 5 / 2)) : 0;
}

/// A part that is over in a few ticks of the clock is repeated.
double time_on_cpu(const std::function<void(std::size_t)>& run, std::size_t part, bool may_repeat) {
  constexpr double least_seconds = 20e-6;
  for (int repeats = 1;; repeats *= 4) {
    const Clock::time_point start = Clock::now();
    for (int repeat = 0; repeat < repeats; ++repeat) run(part);
    const double seconds = seconds_since(start);
    if (seconds >= least_seconds || !may_repeat) return seconds / repeats;
  }
}

}  // namespace

std::vector<double> Samples::typical() const {
  std::vector<double> typical;
  for (std::vector<double> seconds : seconds_) {
    std::ranges::sort(seconds);
    const std::size_t outliers = (seconds.size() + 1) / 4;
    const std::span middle = std::span(seconds).subspan(outliers, seconds.size() - 2 * outliers);
    typical.push_back(std::reduce(middle.begin(), middle.end()) / static_cast<double>(middle.size()));
  }
  return typical;
}

double Samples::total() const {
  const std::vector<double> seconds = typical();
  return std::reduce(seconds.begin(), seconds.end());
}

Stopwatch::Stopwatch(const Queue& queue)
    : queue_(queue), ballast_bytes_(ballast_bytes_for(queue.gpu())), ballast_(queue, ballast_bytes_) {
  if (!queue.gpu()) return;
  queue.fill(ballast_.data(), 0, ballast_bytes_);
  const auto time_empty_kernels = [&](int kernels) {
    constexpr int runs = 15;
    Samples samples(1);
    sample(samples, runs, [&](std::size_t) {
      for (int kernel = 0; kernel < kernels; ++kernel) launch_helper(Helper::nothing, {}, queue);
    });
    return samples.total();
  };
  const double one = time_empty_kernels(1);
  const double each_more = (time_empty_kernels(3) - one) / 2;
  overhead_seconds_ = std::clamp(one - each_more, 0.0, one);
}

Stopwatch::~Stopwatch() {
  for (CUevent event : events_) RICCI_DRIVER(cuEventDestroy)(event);
}

void Stopwatch::sample(Samples& samples, int count, const std::function<void(std::size_t)>& run) {
  if (queue_.gpu()) {
    sample_on_gpu(samples, count, run);
    return;
  }
  for (int number = 0; number < count; ++number)
    for (std::size_t part = 0; part < samples.parts(); ++part) samples.add(part, time_on_cpu(run, part, count > 1));
}

void Stopwatch::sample(Samples& samples, int count, const Steps& steps, const Addresses& addresses) {
  sample(samples, count, [&](std::size_t part) { run_step(steps.list[part], addresses, queue_); });
}

void Stopwatch::sample_on_gpu(Samples& samples, int count, const std::function<void(std::size_t)>& run) {
  const std::size_t parts = samples.parts();
  while (events_.size() < count * (parts + 1)) {
    CUevent event = nullptr;
    RICCI_CUDA(cuEventCreate, &event, CU_EVENT_DEFAULT);
    events_.push_back(event);
  }
  const void* ballast = ballast_.data();
  const std::size_t words = ballast_bytes_ / 16;
  constexpr std::size_t launches_in_a_flush = 4;
  auto event = events_.begin();
  for (int number = 0; number < count; ++number) {
    for (std::size_t flush = 0; flush <= parts / launches_in_a_flush; ++flush)
      launch_helper(Helper::read, {static_cast<const void*>(&ballast), &words}, queue_);
    RICCI_CUDA(cuEventRecord, *event++, queue_.stream());
    for (std::size_t part = 0; part < parts; ++part) {
      run(part);
      RICCI_CUDA(cuEventRecord, *event++, queue_.stream());
    }
  }
  queue_.wait();

  constexpr double least_seconds = 1e-7;
  event = events_.begin();
  for (int number = 0; number < count; ++number, ++event) {
    for (std::size_t part = 0; part < parts; ++part, ++event) {
      float milliseconds = 0;
      RICCI_CUDA(cuEventElapsedTime, &milliseconds, event[0], event[1]);
      samples.add(part, std::max(1e-3 * milliseconds - overhead_seconds_, least_seconds));
    }
  }
}

std::vector<double> Stopwatch::time(std::size_t parts, const std::function<void(std::size_t)>& run) {
  for (std::size_t part = 0; part < parts; ++part) run(part);
  Samples warm_up(parts);
  sample(warm_up, 1, run);
  constexpr double allowed_seconds = 0.1;
  Samples samples(parts);
  sample(samples, static_cast<int>(std::clamp(allowed_seconds / warm_up.total(), 3.0, 25.0)), run);
  return samples.typical();
}

}  // namespace ricci
