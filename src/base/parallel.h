#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>

namespace ricci {

/// The threads that this process may use: its affinity, or `RICCI_NUM_THREADS`.
[[nodiscard]] int thread_count();

/// What the pool's threads do when a job is over. Spinning for a while lets the next one start within a microsecond.
enum class AfterWork : std::uint8_t { sleep, spin };

/// Runs `task(0)` to `task(count - 1)` on the shared pool, and rethrows the first exception.
/// While the pool is busy, as it is inside a task, they run on the calling thread.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& task, AfterWork after = AfterWork::sleep);

}  // namespace ricci
