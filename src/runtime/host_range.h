#pragma once
#include <atomic>
#include <chrono>
#include <cstdint>

namespace ricci {

/// The layers of a call, from the outside in.
enum class HostLayer : std::uint8_t { python, dispatch, lookup, prepare, tune, invoke, launch };

/// Marks a scope for the host profiler and, if it has a name, for NVTX. While neither listens it costs one load.
class HostRange {
 public:
  explicit HostRange(HostLayer layer, const char* name = nullptr)
      : listeners_(listeners.load(std::memory_order_relaxed)) {
    if (listeners_ != 0) [[unlikely]]
      enter(layer, name);
  }
  HostRange(const HostRange&) = delete;
  HostRange& operator=(const HostRange&) = delete;
  ~HostRange() {
    if (listeners_ != 0) [[unlikely]]
      leave();
  }

  static constexpr unsigned profiler = 1;
  static constexpr unsigned nvtx = 2;
  static std::atomic<unsigned> listeners;

 private:
  using Clock = std::chrono::steady_clock;

  void enter(HostLayer layer, const char* name);
  void leave() const;

  unsigned listeners_;
  HostLayer layer_ = HostLayer::python;
  HostRange* outer_ = nullptr;
  Clock::time_point start_;
  Clock::duration inner_{};
};

}  // namespace ricci
