#include "base/parallel.h"

#include <pthread.h>
#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_group.h>

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <optional>
#include <string_view>

#include "base/error.h"

namespace ricci {
namespace {

constexpr int max_threads = 1024;

int count_threads() {
  const char* setting = std::getenv("RICCI_NUM_THREADS");
  if (setting == nullptr || *setting == '\0') return tbb::info::default_concurrency();
  const std::string_view text = setting;
  int count = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), count);
  if (parsed.ptr != text.end() || count < 1 || count > max_threads)
    fail("RICCI_NUM_THREADS is '{}', but must be a number from 1 to {}", text, max_threads);
  return count;
}

std::atomic<bool> pool_has_stopped = false;
std::atomic<bool> pool_is_lost = false;

/// A fork copies no threads, so the pool is stopped first, and each side starts its own when it needs one.
/// That fails while another thread is using it, and then the child does without.
void prepare_pool() {
  static std::optional<tbb::global_control> limit;
  if (thread_count() < tbb::info::default_concurrency())
    limit.emplace(tbb::global_control::max_allowed_parallelism, thread_count());
  const auto stop_pool = [] {
    if (pool_is_lost) return;
    tbb::task_scheduler_handle pool{tbb::attach{}};
    pool_has_stopped = tbb::finalize(pool, std::nothrow);
  };
  pthread_atfork(stop_pool, nullptr, [] { pool_is_lost = !pool_has_stopped; });
}

}  // namespace

int thread_count() {
  static const int count = count_threads();
  return count;
}

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& task) {
  if (count <= 1 || thread_count() == 1 || pool_is_lost.load(std::memory_order_relaxed)) {
    for (std::size_t position = 0; position < count; ++position) task(position);
    return;
  }
  static std::once_flag prepared;
  std::call_once(prepared, prepare_pool);

  std::mutex mutex;
  std::exception_ptr failure;
  const auto run = [&](std::size_t position) {
    try {
      task(position);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (!failure) failure = std::current_exception();
    }
  };
  // Otherwise the pool keeps the floating-point mode of its first caller, which may flush subnormals.
  tbb::task_group_context in_callers_mode(tbb::task_group_context::bound, tbb::task_group_context::fp_settings);
  tbb::parallel_for(std::size_t{0}, count, run, tbb::simple_partitioner(), in_callers_mode);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ricci
