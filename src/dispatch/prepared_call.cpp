#include "dispatch/prepared_call.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "dispatch/operands.h"
#include "engine/trace.h"
#include "runtime/host_range.h"

namespace ricci {
namespace {

std::uintptr_t as_number(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

void check_fit(const PreparedCall::State& prepared, Operands inputs, const Outputs& outputs) {
  require_tensors(*prepared.schema, inputs, outputs.given());
  CallLayout given = prepared.schema->describe(inputs, outputs.given());
  if (!outputs.are_given())
    for (const Spec& output : prepared.layout.outputs) given.outputs.push_back({output.shape, output.dtype});
  const auto text = [](const CallLayout& layout) { return to_string(layout) + " on " + to_string(layout.device); };
  if (text(given) != text(prepared.layout))
    fail("this {} was prepared for {}, but was given {}", prepared.schema->name, text(prepared.layout), text(given));
}

}  // namespace

PreparedCall::State::State(std::shared_ptr<const Schema> schema, CallLayout layout, std::string implementation,
                           std::shared_ptr<const Instance> instance, std::uint64_t generation)
    : schema(std::move(schema)),
      layout(std::move(layout)),
      implementation(std::move(implementation)),
      instance(std::move(instance)),
      generation(generation),
      formula(this->instance->run.target<FormulaRun>()) {
  const auto add = [&](std::size_t operand, const std::vector<Spec>& specs, const std::string& name) {
    for (std::size_t item = 0; item < specs.size(); ++item) {
      if (specs[item].by_value) continue;
      feeds_.push_back({operand, item});
      slots_.emplace_back(specs[item]);
      names_.tensors.push_back({specs.size() == 1 ? name : fmt::format("{}[{}]", name, item)});
    }
  };
  const std::vector<OperandLayout>& inputs = this->layout.inputs;
  for (const bool is_updated : {false, true}) {
    names_.input_count = static_cast<int>(slots_.size());
    for (std::size_t operand = 0; operand < inputs.size(); ++operand)
      if (inputs[operand].is_updated == is_updated) add(operand, inputs[operand].specs, inputs[operand].name);
  }
  add(inputs.size(), this->layout.outputs, "out");
  names_.name = this->schema->name;
}

void PreparedCall::State::run(Operands inputs, const Outputs& outputs, const Handle& handle) const {
  if (handle.workspace != nullptr) check_workspace(handle);
  InlineArray<DLTensor, 4> results(layout.outputs.size());
  for (std::size_t at = 0; at < results.size(); ++at) {
    if (outputs.are_given()) {
      results[at] = *outputs.given()[at].tensor();
      continue;
    }
    results[at] = view_of(layout.outputs[at], nullptr, layout.device);
    results[at].data = outputs.allocate(at, results[at]);
    if (as_number(results[at].data) % layout.outputs[at].alignment != 0)
      fail("{}: the memory allocated for a result is not aligned to 16 bytes", schema->name);
  }
  const HostRange range(HostLayer::invoke);
  const Invocation call{inputs, results, handle.stream, handle.workspace};
  if (formula != nullptr) {
    (*formula)(call);
  } else {
    run_on_separate_tensors(call);
  }
}

void PreparedCall::State::check_workspace(const Handle& handle) const {
  if (handle.workspace_bytes < instance->workspace_bytes) {
    fail("{}: the workspace has {} bytes, but {} needs {}", schema->name, handle.workspace_bytes, implementation,
         instance->workspace_bytes);
  }
  if (as_number(handle.workspace) % memory_alignment != 0)
    fail("{}: the workspace is not aligned to {} bytes", schema->name, memory_alignment);
}

void PreparedCall::State::run_on_separate_tensors(const Invocation& call) const {
  const Queue queue(layout.device, call.stream);
  InlineArray<Value, 16> values(feeds_.size());
  std::ranges::transform(feeds_, values.begin(), [&](const Feed& feed) { return fed_value(feed, call); });
  const std::span<const Value> all = values;
  const Frame frame(names_, slots_, all.first(names_.input_count), all.subspan(names_.input_count), queue);
  const QueueMemory own_workspace(queue, call.workspace ? 0 : instance->workspace_bytes);
  void* workspace = call.workspace ? call.workspace : own_workspace.data();

  const auto address_of = [](const Value& value) -> void* { return first_element(*value.tensor()); };
  if (std::ranges::equal(all, frame.addresses(), {}, address_of)) {
    instance->run({call.inputs, call.outputs, call.stream, workspace});
    return;
  }
  MovableOperands moved(call.inputs, call.outputs);
  const Invocation on_copies = moved.invocation(call.stream, workspace);
  for (std::size_t at = 0; at < feeds_.size(); ++at)
    moved.point(*fed_value(feeds_[at], on_copies).tensor(), frame.addresses()[at]);
  instance->run(on_copies);
  frame.finish();
}

void PreparedCall::run(Operands inputs, Outputs outputs, const Handle& handle) const {
  const Schema& schema = *state_->schema;
  const HostRange range(HostLayer::dispatch, schema.name.c_str());
  if (!handle.implementation.empty() && handle.implementation != implementation())
    fail("this {} was prepared with {}, not {}", schema.name, implementation(), handle.implementation);
  const FilledOperands filled(schema, inputs);
  const OperandKey key(schema, filled.all(), outputs, {});
  if (!state_->fitting_keys.find(key.words())) {
    check_fit(*state_, filled.all(), outputs);
    state_->fitting_keys.insert(key.words(), std::make_shared<bool>(true));
  }
  if (is_tracing) trace_call(schema.name, implementation(), layout().device, filled.all(), true);
  state_->run(filled.all(), outputs, handle);
}

const std::string& PreparedCall::implementation() const { return state_->implementation; }
const CallLayout& PreparedCall::layout() const { return state_->layout; }
std::size_t PreparedCall::workspace_bytes() const { return state_->instance->workspace_bytes; }

}  // namespace ricci
