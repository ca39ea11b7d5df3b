#include "base/parallel.h"

#include <pthread.h>
#include <pthreadpool.h>
#include <sched.h>

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <exception>
#include <string_view>

#include "base/error.h"

namespace ricci {
namespace {

constexpr int max_threads = 1024;

int count_threads() {
  const char* setting = std::getenv("RICCI_NUM_THREADS");
  if (setting == nullptr || *setting == '\0') {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : max_threads;
  }
  const std::string_view text = setting;
  int count = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), count);
  if (parsed.ptr != text.end() || count < 1 || count > max_threads)
    fail("RICCI_NUM_THREADS is '{}', but must be a number from 1 to {}", text, max_threads);
  return count;
}

// Whoever sets `pool_is_taken` owns `pool`. It is never destroyed: calls may still come while the process exits.
std::atomic<bool> pool_is_taken = false;
pthreadpool_t pool = nullptr;

pthreadpool_t started_pool() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
    pool = nullptr;  // Its threads stayed in the parent.
    pool_is_taken = false;
  });
  if (pool == nullptr) pool = pthreadpool_create(thread_count());
  return pool;
}

struct Job {
  const std::function<void(std::size_t)>& task;
  std::atomic<bool> failed = false;
  std::exception_ptr failure = nullptr;

  static void run(void* context, std::size_t position) {
    Job& job = *static_cast<Job*>(context);
    if (job.failed.load(std::memory_order_relaxed)) return;
    try {
      job.task(position);
    } catch (...) {
      if (!job.failed.exchange(true)) job.failure = std::current_exception();
    }
  }
};

}  // namespace

int thread_count() {
  static const int count = count_threads();
  return count;
}

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& task, AfterWork after) {
  if (count <= 1 || thread_count() == 1 || pool_is_taken.exchange(true, std::memory_order_acquire)) {
    for (std::size_t position = 0; position < count; ++position) task(position);
    return;
  }
  Job job{task};
  pthreadpool_parallelize_1d(started_pool(), Job::run, &job, count,
                             after == AfterWork::sleep ? PTHREADPOOL_FLAG_YIELD_WORKERS : 0);
  pool_is_taken.store(false, std::memory_order_release);
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace ricci
