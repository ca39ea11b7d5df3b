#pragma once
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "engine/faults.h"
#include "engine/routine.h"
#include "ricci/environment.h"
#include "simulate/simulate.h"
#include "support/laid_out.h"

namespace ricci {

/// The kinds of CPU whose code this one can run, its own first.
inline std::vector<Target> runnable_cpus() {
  std::vector<Target> targets{parse_target("cpu")};
  if (targets.back().name == "cpu:avx512") targets.push_back(parse_target("cpu:avx2"));
  if (targets.back().name != "cpu:generic") targets.push_back(parse_target("cpu:generic"));
  return targets;
}

inline std::vector<DLTensor> views_of(std::span<LaidOut> tensors) {
  std::vector<DLTensor> views;
  for (LaidOut& tensor : tensors) views.push_back(tensor.view());
  return views;
}

/// Compiles, past the disk cache.
inline Routine compile_afresh(const Plan& plan) {
  Draft draft(plan);
  for (size_t at = 0; at < draft.sources.size(); ++at) {
    draft.routine.kernels[at] = compile_kernel(draft.sources[at], plan.target);
  }
  return draft.routine;
}

/// Like `simulate`, on the real CPU or GPU.
inline std::optional<std::string> run_compiled(const Routine& routine, std::span<LaidOut> tensors) {
  const Plan& plan = routine.outline;
  const Queue queue({plan.target.is_gpu() ? kDLCUDA : kDLCPU, 0}, nullptr);
  const std::vector<DLTensor> views = views_of(tensors);
  std::deque<QueueMemory> copies;
  std::vector<void*> addresses;
  for (size_t at = 0; at < tensors.size(); ++at) {
    const std::span<std::byte> bytes = tensors[at].bytes();
    std::byte* const copy = copies.emplace_back(queue, bytes.size()).data();
    queue.copy(copy, bytes.data(), bytes.size());
    addresses.push_back((plan.arguments[at].by_value ? bytes.data() : copy) + views[at].byte_offset);
  }
  std::int32_t on_host = 0;
  std::int32_t* const status = plan.target.is_gpu() ? new_status_word(*queue.gpu()) : &on_host;
  run_steps(routine.steps_for(Sizes(plan.symbols, plan.assumptions, views)), addresses, status, queue);
  for (size_t at = 0; at < tensors.size(); ++at) {
    queue.copy(tensors[at].bytes().data(), copies[at].data(), tensors[at].bytes().size());
  }
  queue.wait();
  return *status == 0 ? std::nullopt : std::optional(plan.faults.at(*status - 1));
}

}  // namespace ricci
