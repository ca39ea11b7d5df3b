#pragma once
#include <cstddef>
#include <string>
#include <vector>

namespace ricci {

/// The host's time in one layer of a call. Self time leaves out the layers that it calls.
struct LayerTime {
  std::string layer;
  std::size_t count = 0;
  double inclusive_seconds = 0;  ///< In all.
  double self_seconds = 0;
  double median_inclusive_seconds = 0;  ///< For one passage.
  double median_self_seconds = 0;
};

struct HostProfile {
  std::vector<LayerTime> layers;  ///< Those that were entered, from the outside in.
  double overhead_seconds = 0;    ///< What measuring one passage adds to the layers around it.
};

/// Between these two, the calls of every thread are measured. Starting twice is an error, as is stopping twice.
void start_profiler();
HostProfile stop_profiler();

}  // namespace ricci
