#include "engine/executor.h"

#include <algorithm>
#include <forward_list>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "engine/tuning/stopwatch.h"
#include "lower/lower.h"
#include "search/search.h"
#include "simulate/simulate.h"

namespace ricci {

Executor::State::State(Problem problem, Schedule schedule, Routine routine)
    : problem(std::move(problem)),
      schedule(std::move(schedule)),
      schedule_text(to_string(this->schedule)),
      routine(std::move(routine)),
      typical_steps(this->routine.steps_for(typical_sizes(this->problem.graph.symbols))) {
  for (const Step& step : typical_steps.list) {
    const KernelUsage usage = step.kernel->usage();
    kernels.push_back({step.kernel->name(), step.grid, step.threads, step.cluster, step.shared_bytes, usage.registers,
                       usage.spilled_bytes});
  }
}

Plan Executor::State::plan() const { return lower(problem.graph, schedule, problem.target); }

Executor make_executor(Problem problem, Schedule schedule) {
  Routine routine = compile_routine(lower(problem.graph, schedule, problem.target));
  return Executor(std::make_shared<Executor::State>(std::move(problem), std::move(schedule), std::move(routine)));
}

Executor make_default_executor(Problem problem, Schedule schedule) {
  if (!problem.target.is_gpu()) return make_executor(std::move(problem), std::move(schedule));
  static_cast<void>(nvrtc_version());  // No other schedule would help if NVRTC is missing.
  const auto attempt = [&](const Schedule& candidate) -> std::optional<Executor> {
    try {
      return make_executor(problem, candidate);
    } catch (const Error&) {
      return std::nullopt;
    }
  };
  if (const std::optional<Executor> executor = attempt(schedule)) return *executor;
  constexpr int alternatives = 8;
  for (const Schedule& alternative : Explorer(problem.graph, problem.target).propose(alternatives))
    if (const auto executor = alternative == schedule ? std::nullopt : attempt(alternative)) return *executor;
  schedule = plain_schedule(problem.graph, problem.target);
  return make_executor(std::move(problem), std::move(schedule));
}

Signature host_signature(const Def& def, Values inputs, const Outputs& outputs) {
  check_counts(def, inputs, outputs.given(), outputs.are_given());
  require_data(def, inputs, outputs.given());
  Signature signature = signature_of(def, inputs, outputs.given());
  if (signature.device && signature.device->device_type != kDLCPU)
    fail("{}: the interpreter and the simulator need tensors on the CPU", def.name);
  return signature;
}

void Executor::run(Values inputs, Outputs outputs, Stream stream) const {
  const Def& def = state_->problem.definition->def;
  const CallKey key(def, inputs, outputs, stream);
  std::shared_ptr<const Binding> binding = state_->bindings.find(key.words());
  if (!binding) {
    require_data(def, inputs, outputs.given());
    const Signature signature = signature_of(def, inputs, outputs.given(), stream);
    binding = std::make_shared<Binding>(state_->problem, state_->routine, signature);
    state_->bindings.insert(key.words(), binding);
  }
  binding->run(inputs, outputs, stream);
}

void Executor::run_unchecked(std::span<void* const> arguments, Stream stream,
                             std::span<const std::int64_t> symbols) const {
  const Plan& outline = state_->routine.outline;
  const Queue queue(outline.target.is_gpu() ? DLDevice{kDLCUDA, current_gpu().ordinal} : DLDevice{kDLCPU, 0}, stream);
  alignas(16) std::int32_t host_status = 0;
  std::int32_t* status = &host_status;
  if (queue.gpu() && !outline.faults.empty()) {
    const Definition& definition = *state_->problem.definition;
    status = definition.faults.word_for(*queue.gpu(), definition.text(), outline.faults);
  }
  if (symbols.empty()) {
    run_steps(state_->typical_steps, arguments, status, queue);
  } else {
    run_steps(state_->routine.steps_for(Sizes(outline.symbols, {}, symbols)), arguments, status, queue);
  }
  if (host_status != 0) throw Error(outline.faults.at(host_status - 1));
}

Profile Executor::profile(Values inputs, Stream stream) const {
  const Problem& problem = state_->problem;
  Signature signature = signature_of(problem.definition->def, inputs, {}, stream);
  const bool are_dense = std::ranges::all_of(problem.outputs, [](const Spec& spec) { return spec.strides.empty(); });
  if (problem.folds || !are_dense) signature.outputs = problem.outputs;
  const Binding binding(problem, state_->routine, signature);
  const Queue queue(binding.device(), stream);
  queue.refuse_capture("profile");

  std::forward_list<QueueMemory> results;
  const auto allocate = [&](std::size_t position, const DLTensor&) -> void* {
    const ByteRange range = binding.slots()[inputs.size() + position].range;
    const std::size_t before_first = align_up(-range.begin);
    std::byte* memory = results.emplace_front(queue, before_first + range.end).data();
    queue.fill(memory, 0, before_first + range.end);
    return memory + before_first;
  };
  require_data(problem.definition->def, inputs, {});
  const Frame frame(problem.definition->def, binding.slots(), inputs, allocate, queue);
  const Steps& steps = binding.steps();
  const QueueMemory workspace(queue, steps.workspace_bytes);
  const QueueMemory status(queue, sizeof(std::int32_t));
  const Addresses addresses{frame.addresses(), workspace.data(), reinterpret_cast<std::int32_t*>(status.data())};
  Profile profile{.kernel_seconds = Stopwatch(queue).time(
                      steps.list.size(), [&](std::size_t part) { run_step(steps.list[part], addresses, queue); })};
  profile.seconds = std::reduce(profile.kernel_seconds.begin(), profile.kernel_seconds.end());
  return profile;
}

void Executor::simulate(Values inputs, Outputs outputs) const {
  const Problem& problem = state_->problem;
  const Def& def = problem.definition->def;
  const Fit fit(problem, host_signature(def, inputs, outputs));
  const Queue host({kDLCPU, 0}, nullptr);
  const Frame frame(def, fit.slots, inputs, outputs, host);
  const std::optional<std::string> fault = ricci::simulate(state_->plan(), frame.tensors());
  frame.finish();
  if (fault) throw Error(*fault);
}

const std::string& Executor::name() const { return state_->problem.definition->def.name; }
const std::string& Executor::target() const { return state_->problem.target.name; }
const std::vector<Spec>& Executor::inputs() const { return state_->problem.inputs; }
const std::vector<Spec>& Executor::outputs() const { return state_->problem.outputs; }
const std::vector<KernelInfo>& Executor::kernels() const { return state_->kernels; }
const std::string& Executor::schedule() const { return state_->schedule_text; }
std::int64_t Executor::workspace_bytes() const { return state_->typical_steps.workspace_bytes; }

std::vector<std::string> Executor::symbols() const {
  std::vector<std::string> names;
  for (const Symbol& symbol : state_->routine.outline.symbols) names.push_back(symbol.symbol.atom()->name);
  return names;
}

const std::string& Executor::source() const {
  std::call_once(state_->source_is_made, [&] { state_->source = emit(state_->plan()); });
  return state_->source;
}

std::string Executor::explain() const {
  std::string text = ricci::explain(state_->problem.graph, state_->schedule, state_->problem.target);
  if (!state_->problem.target.is_gpu()) return text;
  for (const KernelInfo& kernel : kernels()) {
    text += fmt::format("{} compiled to {} registers a thread, with {} bytes spilled\n", kernel.name, kernel.registers,
                        kernel.spilled_bytes);
  }
  return text;
}

}  // namespace ricci
