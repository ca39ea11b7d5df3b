#pragma once
#include <cstddef>
#include <functional>

namespace ricci {

/// The threads that this process may use: its affinity, or `RICCI_NUM_THREADS`.
[[nodiscard]] int thread_count();

/// Runs `task(0)` to `task(count - 1)` on the shared pool, and rethrows the first exception.
/// Calls may nest.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& task);

}  // namespace ricci
