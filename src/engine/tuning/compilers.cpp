#include "engine/tuning/compilers.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "engine/tuning/requests.h"

namespace ricci {

CandidateCompiler::CandidateCompiler(const Target& target, std::stop_token stop)
    : target_(target), stop_(std::move(stop)) {
  if (!target.is_gpu()) return;
  try {
    worker_.emplace();
    // NVRTC's first compile is slow, and the search has nothing ready yet.
    static_cast<void>(compile({"first", "extern \"C\" __global__ void first() {}"}));
  } catch (const Error&) {
    worker_.reset();
  }
}

SharedKernel CandidateCompiler::compile(const KernelSource& source) {
  if (!worker_) return compile_kernel(source, target_, stop_);
  worker_->channel.send(compile_request(source, target_));
  const std::optional<std::string> message = worker_->channel.receive([&] { return !stop_.stop_requested(); });
  if (!message) {
    if (stop_.stop_requested()) fail("the compile was cancelled");
    const std::string end = worker_->process->wait();
    worker_.emplace();
    fail("NVRTC's process {}", end);
  }
  const Reply reply = read_reply(*message);
  if (!reply.failure.empty()) throw Error(reply.failure);
  return reply.kernels.at(0);
}

void KernelMemo::compile(Draft& draft, CandidateCompiler& compiler) {
  std::vector<std::shared_future<SharedKernel>> kernels;
  for (const KernelSource& source : draft.sources) {
    std::packaged_task<SharedKernel()> task([&] { return compiler.compile(source); });
    std::unique_lock lock(mutex_);
    const auto [entry, is_new] = kernels_.try_emplace(hash_text(source.text), task.get_future());
    kernels.push_back(entry->second);
    lock.unlock();
    if (is_new) task();
  }
  std::ranges::transform(kernels, draft.routine.kernels.begin(), &std::shared_future<SharedKernel>::get);
}

}  // namespace ricci
