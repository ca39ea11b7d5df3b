#include "runtime/host_range.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

#include "base/error.h"
#include "ricci/profiler.h"

namespace ricci {
namespace {

constexpr std::array layer_names = {"python", "dispatch", "lookup", "prepare", "tune", "invoke", "launch"};

/// A sum of times, and the latest of them for their median.
class Times {
 public:
  void add(std::chrono::duration<double> time) {
    constexpr std::size_t kept = 1 << 16;
    if (latest_.size() < kept) latest_.emplace_back();
    latest_[count_++ % kept] = time.count();
    total_ += time.count();
  }

  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] double total() const { return total_; }
  [[nodiscard]] double median() {
    const auto middle = latest_.begin() + std::ssize(latest_) / 2;
    std::ranges::nth_element(latest_, middle);
    return *middle;
  }

 private:
  std::size_t count_ = 0;
  double total_ = 0;
  std::vector<double> latest_;
};

struct Tally {
  Times inclusive;
  Times self;
};
using Tallies = std::array<Tally, layer_names.size()>;

std::mutex tally_mutex;
Tallies tallies;
std::atomic<double> overhead_seconds = 0;
thread_local HostRange* innermost = nullptr;

Tallies take_tallies() {
  const std::scoped_lock lock(tally_mutex);
  return std::exchange(tallies, {});
}

}  // namespace

// A tool that records NVTX ranges names its library in this variable.
std::atomic<unsigned> HostRange::listeners = std::getenv("NVTX_INJECTION64_PATH") ? nvtx : 0;

void HostRange::enter(HostLayer layer, const char* name) {
  if (name == nullptr) listeners_ &= ~nvtx;
  if (listeners_ & nvtx) nvtxRangePushA(name);
  if (!(listeners_ & profiler)) return;
  layer_ = layer;
  outer_ = std::exchange(innermost, this);
  start_ = Clock::now();
}

void HostRange::leave() const {
  if (listeners_ & profiler) {
    const Clock::duration inclusive = Clock::now() - start_;
    innermost = outer_;
    if (outer_ != nullptr) outer_->inner_ += inclusive;
    const std::scoped_lock lock(tally_mutex);
    Tally& tally = tallies[static_cast<std::size_t>(layer_)];
    tally.inclusive.add(inclusive);
    tally.self.add(inclusive - inner_);
  }
  if (listeners_ & nvtx) nvtxRangePop();
}

void start_profiler() {
  if (HostRange::listeners.fetch_or(HostRange::profiler) & HostRange::profiler) fail("the profiler is already running");
  take_tallies();
  constexpr int trials = 255;
  for (int trial = 0; trial < trials; ++trial) {
    const HostRange outer(HostLayer::python);
    const HostRange inner(HostLayer::dispatch);
  }
  Tallies trial = take_tallies();
  overhead_seconds = trial[0].inclusive.median() - trial[1].inclusive.median();
}

HostProfile stop_profiler() {
  if (!(HostRange::listeners.fetch_and(~HostRange::profiler) & HostRange::profiler))
    fail("the profiler is not running");
  HostProfile profile{.overhead_seconds = overhead_seconds};
  Tallies taken = take_tallies();
  for (std::size_t layer = 0; layer < taken.size(); ++layer) {
    auto& [inclusive, self] = taken[layer];
    if (inclusive.count() == 0) continue;
    profile.layers.push_back(
        {layer_names[layer], inclusive.count(), inclusive.total(), self.total(), inclusive.median(), self.median()});
  }
  return profile;
}

}  // namespace ricci
