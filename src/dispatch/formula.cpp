#include "dispatch/formula.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "dispatch/operands.h"
#include "engine/function.h"

namespace ricci {
namespace {

Spec fed_spec(const Feed& feed, const CallLayout& layout) {
  Spec spec = (feed.operand < layout.inputs.size() ? layout.inputs[feed.operand].specs : layout.outputs).at(feed.item);
  if (!feed.split) return spec;
  const auto [axis, outer] = *feed.split;
  spec.strides = strides_of(spec);
  spec.shape[axis] /= outer;
  spec.strides.insert(spec.strides.begin() + axis, spec.strides[axis] * spec.shape[axis]);
  spec.shape.insert(spec.shape.begin() + axis, outer);
  return normalized(std::move(spec), "an operand");
}

std::vector<Spec> fed_specs(const std::vector<Feed>& feeds, const CallLayout& layout) {
  std::vector<Spec> specs;
  for (const Feed& feed : feeds) specs.push_back(fed_spec(feed, layout));
  return specs;
}

std::vector<Value> as_values(const std::vector<Spec>& specs) { return {std::from_range, specs}; }

/// Gives a user's function the operands in order.
Formula positional_formula(const Function& function, const CallLayout& layout) {
  Formula formula{function};
  for (std::size_t operand = 0; operand < layout.inputs.size(); ++operand) {
    const OperandLayout& input = layout.inputs[operand];
    for (std::size_t item = 0; item < input.specs.size(); ++item)
      (input.is_updated ? formula.results : formula.inputs).push_back({operand, item});
  }
  const std::size_t updated = formula.results.size();
  for (std::size_t item = 0; item < layout.outputs.size(); ++item)
    formula.results.push_back({layout.inputs.size(), item});

  const Def& def = function.state().definition->def;
  try {
    const std::vector<Spec> inputs = fed_specs(formula.inputs, layout);
    const std::vector<Spec> results = fed_specs(formula.results, layout);
    check_counts(def, as_values(inputs), as_values(results), true);
    const Problem fits(function.state().definition, signature_of(def, as_values(inputs), as_values(results)));
  } catch (const Error& error) {
    throw Declined(error.what());
  }
  for (const TensorDeclaration& result : def.results().subspan(updated)) {
    if (result.reads_old_contents)
      throw Declined(fmt::format("it reads what {} held, so the operator must declare that as tensor!", result.name));
  }
  return formula;
}

}  // namespace

std::vector<Spec> Formula::infer(const CallLayout& layout) const {
  const std::vector<Spec> inferred = function.infer(as_values(fed_specs(inputs, layout)));
  std::vector<Spec> outputs;
  for (std::size_t at = 0; at < results.size(); ++at) {
    if (results[at].operand < layout.inputs.size()) continue;
    std::vector<std::int64_t>& shape = outputs.emplace_back(inferred[at]).shape;
    if (const std::optional<AxisSplit>& split = results[at].split) {
      shape[split->axis + 1] *= split->outer;
      shape.erase(shape.begin() + split->axis);
    }
  }
  return outputs;
}

Instance FormulaPreparer::operator()(const CallLayout& layout) const {
  Formula formula = formula_for(layout);
  Function::State& function = formula.function.state();
  Signature signature = signature_of(function.definition->def, as_values(fed_specs(formula.inputs, layout)),
                                     as_values(fed_specs(formula.results, layout)));
  signature.device = layout.device;
  const std::scoped_lock lock(function.mutex);
  std::shared_ptr<const Binding> binding = function.binding_for(signature);
  const std::size_t workspace_bytes = binding->steps().workspace_bytes;
  return {FormulaRun{std::move(formula), std::move(binding)}, workspace_bytes};
}

void FormulaRun::operator()(const Invocation& call) const {
  // A binding takes only the address from each tensor, so the split axes need no views.
  InlineArray<Value, 8> values(formula.inputs.size() + formula.results.size());
  auto value = values.begin();
  for (const Feed& feed : formula.inputs) *value++ = fed_value(feed, call);
  for (const Feed& feed : formula.results) *value++ = fed_value(feed, call);
  const std::span<const Value> all = values;
  binding->run(all.first(formula.inputs.size()), all.last(formula.results.size()), call.stream, call.workspace);
}

void FormulaRun::tune_schedule(const Invocation& call, const TuneOptions& options) const {
  std::vector<DLTensor> views;
  views.reserve(binding->slots().size());
  const auto viewed = [&](const std::vector<Feed>& feeds) {
    std::vector<Value> values;
    for (const Feed& feed : feeds) {
      const Value value = fed_value(feed, call);
      const DLTensor* tensor = value.tensor();
      DLTensor& view = views.emplace_back();
      if (tensor) view = view_of(binding->slots()[views.size() - 1].spec, first_element(*tensor), tensor->device);
      values.push_back(tensor ? view : value);
    }
    return values;
  };
  const std::vector<Value> inputs = viewed(formula.inputs);
  formula.function.tune(inputs, viewed(formula.results), options);
}

Implementation implementation_of(const Function& function, std::string name, std::string device) {
  return {std::move(name), std::move(device),
          FormulaPreparer{[function](const CallLayout& layout) { return positional_formula(function, layout); }}};
}

}  // namespace ricci
