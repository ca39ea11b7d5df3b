// Stands in for the thread pool under ThreadSanitizer, which cannot see how oneTBB's own code synchronises.
#include <future>

#include "base/parallel.h"

namespace ricci {

int thread_count() { return 2; }

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& task) {
  const auto run_every_other = [&](std::size_t first) {
    for (std::size_t position = first; position < count; position += 2) task(position);
  };
  std::future<void> odd = std::async(count > 1 ? std::launch::async : std::launch::deferred, run_every_other, 1);
  run_every_other(0);
  odd.get();
}

}  // namespace ricci
