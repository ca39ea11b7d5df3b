#pragma once
#include <optional>

#include "runtime/channel.h"
#include "runtime/process.h"

namespace ricci {

/// A running `ricci-worker`, which answers the requests that are sent to it. It dies with the thread that started it.
struct WorkerProcess {
  /// `data` is the file in which it will find trial data. Throws if it cannot start.
  explicit WorkerProcess(const File& data = File::in_memory());

  Channel channel;
  std::optional<Process> process;
};

/// The worker's side. An empty request ends a tuning run, and the worker leaves unless another starts soon.
/// Returns its exit status.
int serve_as_worker();

}  // namespace ricci
