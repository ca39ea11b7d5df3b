#include "engine/function.h"

#include <fmt/format.h>

#include <system_error>
#include <utility>

#include "base/error.h"
#include "engine/known_schedules.h"
#include "engine/trace.h"
#include "engine/tuning/tuner.h"
#include "graph/interpret.h"
#include "graph/print.h"
#include "language/limits.h"
#include "lower/lower.h"
#include "lower/print.h"
#include "runtime/file.h"
#include "runtime/host_range.h"
#include "search/search.h"

namespace ricci {
namespace {

Problem problem_of(const Function::State& function, Values inputs, Values outputs, const std::string& target) {
  return {function.definition, signature_of(function.definition->def, inputs, outputs), target};
}

std::shared_ptr<const Binding> bind(Function::State& function, const CallKey& key, Values inputs, Values outputs,
                                    Stream stream) {
  const Def& def = function.definition->def;
  require_data(def, inputs, outputs);
  const Signature signature = signature_of(def, inputs, outputs, stream);
  const HostRange range(HostLayer::prepare);
  const std::scoped_lock lock(function.mutex);
  std::shared_ptr<const Binding> binding = function.binding_for(signature);
  function.bindings.insert(key.words(), binding);
  return binding;
}

}  // namespace

Function::State::State(std::shared_ptr<const Definition> shared) : definition(std::move(shared)) {
  for (const TensorDeclaration& input : definition->def.inputs()) input_names.push_back(input.name);
  for (const TensorDeclaration& result : definition->def.results()) output_names.push_back(result.name);
}

std::shared_ptr<const Binding> Function::State::binding_for(const Signature& signature) {
  const Executor executor = repertoire.executor_for(definition, signature);
  return std::make_shared<const Binding>(executor.state().problem, executor.state().routine, signature);
}

void Function::run(Values inputs, Outputs outputs, Stream stream) const {
  const HostRange range(HostLayer::dispatch, name().c_str());
  const CallKey key(state_->definition->def, inputs, outputs, stream);
  std::shared_ptr<const Binding> binding = state_->bindings.find(key.words());
  const bool is_hit = binding != nullptr;
  if (!is_hit) binding = bind(*state_, key, inputs, outputs.given(), stream);
  if (is_tracing) trace_call(name(), "function", binding->device(), inputs, is_hit);
  binding->run(inputs, outputs, stream);
}

std::vector<Spec> Function::infer(Values inputs) const { return problem_of(*state_, inputs, {}, "cpu").outputs; }

Executor Function::compile(Values inputs, Values outputs, const CompileOptions& options) const {
  Problem problem = problem_of(*state_, inputs, outputs, options.target);
  Schedule schedule = schedule_for(problem, options.schedule);
  return (options.schedule.empty() ? make_default_executor : make_executor)(std::move(problem), std::move(schedule));
}

Executor Function::tune(Values inputs, Values outputs, const TuneOptions& options) const {
  const Signature signature = signature_of(state_->definition->def, inputs, outputs, options.stream);
  const DLDevice device = device_for(options.target, signature.device);
  const bool names_this_gpu = device.device_type == kDLCUDA && options.target == gpu(device.device_id).target.name;
  Problem problem(state_->definition, signature, names_this_gpu ? "cuda" : options.target);
  check_target(problem.target, signature.device.value_or(device), name());
  const Executor winner = tune_problem(std::move(problem), device, inputs, outputs, options);
  const std::scoped_lock lock(state_->mutex);
  state_->repertoire.adopt(winner);
  state_->bindings.clear();
  return winner;
}

std::string Function::show(std::string_view stage, Values inputs, Values outputs, const CompileOptions& options) const {
  const Problem problem = problem_of(*state_, inputs, outputs, options.target);
  if (stage == "graph") return to_string(problem.graph);
  if (stage == "search") return describe_search(problem.graph, problem.target);
  if (stage != "schedule" && stage != "explain" && stage != "features" && stage != "plan" && stage != "source")
    fail(R"(there is no stage called "{}": choose graph, search, schedule, explain, features, plan or source)", stage);
  const Schedule schedule = schedule_for(problem, options.schedule);
  const Plan plan = lower(problem.graph, schedule, problem.target);
  if (stage == "schedule") return to_string(schedule);
  if (stage == "explain") return explain(problem.graph, schedule, problem.target);
  if (stage == "features") return export_features(plan, problem.graph);
  return stage == "plan" ? to_string(plan) : emit(plan);
}

void Function::interpret(Values inputs, Outputs outputs) const {
  const Def& def = state_->definition->def;
  const Signature signature = host_signature(def, inputs, outputs);
  const Problem problem(state_->definition, signature);
  const Fit fit(problem, signature);
  const Queue host({kDLCPU, 0}, nullptr);
  const Frame frame(def, fit.slots, inputs, outputs, host);
  ricci::interpret(problem.graph, frame.tensors());
  frame.finish();
}

Function Function::gradient(const std::vector<std::string>& inputs, const std::vector<std::string>& results) const {
  return Function(std::make_shared<State>(gradient_of(state_->definition, inputs, results)));
}

const std::string& Function::name() const { return state_->definition->def.name; }
const std::vector<std::string>& Function::input_names() const { return state_->input_names; }
const std::vector<std::string>& Function::output_names() const { return state_->output_names; }
const std::string& Function::source() const { return state_->definition->def.source->text; }
const Options& Function::options() const { return state_->definition->options; }

std::size_t Function::compile_count() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->repertoire.compile_count();
}

Function Module::operator[](std::string_view name) const {
  std::vector<std::string_view> names;
  for (const Function& function : functions_) {
    if (function.name() == name) return function;
    names.emplace_back(function.name());
  }
  fail("there is no def called {}; there are {}", name, fmt::join(names, ", "));
}

Module define(std::string_view source, const Options& options, std::string_view file_name) {
  Program program = parse(source, file_name);
  std::vector<Function> functions;
  for (Def& def : program.defs) {
    const std::shared_ptr<const Definition> definition(new Definition{std::move(def), options});
    functions.emplace_back(std::make_shared<Function::State>(definition));
  }
  return Module(std::move(functions));
}

Module load(const std::filesystem::path& path, const Options& options) {
  std::error_code is_unknown;
  if (const std::uintmax_t bytes = file_size(path, is_unknown); !is_unknown)
    limits::check_source_size(bytes, path.string());
  return define(read_file(path), options, path.string());
}

}  // namespace ricci
