#include "engine/problem.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "engine/layout.h"
#include "engine/routine.h"
#include "graph/sizes.h"
#include "runtime/queue.h"

namespace ricci {
namespace {

std::string names_of(std::span<const TensorDeclaration> tensors) {
  std::string names;
  for (const TensorDeclaration& tensor : tensors) names += (names.empty() ? "" : ", ") + tensor.name;
  return names;
}

Spec spec_of_input(const Value& value, const TensorDeclaration& input, Stream stream) {
  if (const Spec* given = value.spec()) {
    Spec spec = normalized(*given, input.name);
    spec.by_value |= input.shapes_a_range;
    if (!input.shapes_a_range) spec.value.reset();
    return spec;
  }
  Spec spec{.dtype = value.real() ? DType::float32 : DType::int64};
  if (const DLTensor* tensor = value.tensor()) {
    spec = normalized(spec_of(*tensor, input.name), input.name);
    const bool on_gpu = device_of(*tensor, input.name).device_type == kDLCUDA;
    if (tensor->ndim > 0 || (on_gpu && !input.shapes_a_range)) return spec;
  }
  spec = {.dtype = spec.dtype, .by_value = true};
  if (input.shapes_a_range) spec.value = integer_value(value, input.name, stream);
  return spec;
}

/// The one device of all the tensors that are not plain numbers.
std::optional<DLDevice> common_device(const Def& def, Values inputs, Values outputs) {
  CommonDevice common(def.name);
  for (std::size_t argument = 0; argument < inputs.size() + outputs.size(); ++argument) {
    const bool is_input = argument < inputs.size();
    const DLTensor* tensor = (is_input ? inputs[argument] : outputs[argument - inputs.size()]).tensor();
    if (tensor == nullptr) continue;
    const std::string& name = def.tensors[argument].name;
    const DLDevice device = device_of(*tensor, name);
    const bool is_number = is_input && tensor->ndim == 0 && device.device_type == kDLCPU;
    if (!is_number) common.add(name, device);
  }
  return common.get();
}

/// A result that Ricci allocates, at the typical sizes.
Spec inferred_spec(const Argument& result, const Sizes& typical) {
  Spec spec{.dtype = result.dtype};
  for (const Index& size : result.shape) {
    if (!size.constant()) spec.dynamic.push_back(static_cast<int>(spec.shape.size()));
    spec.shape.push_back(typical(size));
  }
  return normalized(std::move(spec), result.name);
}

}  // namespace

void check_counts(const Def& def, Values inputs, Values outputs, bool outputs_given) {
  if (std::cmp_not_equal(inputs.size(), def.input_count)) {
    fail("{} takes {} input{} ({}), but was given {}", def.name, def.input_count, def.input_count == 1 ? "" : "s",
         names_of(def.inputs()), inputs.size());
  }
  if (outputs_given && std::cmp_not_equal(outputs.size(), def.result_count)) {
    fail("{} has {} result{} ({}), but was given room for {}", def.name, def.result_count,
         def.result_count == 1 ? "" : "s", names_of(def.results()), outputs.size());
  }
}

void require_data(const Def& def, Values inputs, Values outputs) {
  const TensorDeclaration* declared = def.tensors.data();
  for (const Values values : {inputs, outputs}) {
    for (const Value& value : values) {
      if (value.spec()) fail("{}: {} is a spec, which has no data to run on", def.name, declared->name);
      ++declared;
    }
  }
}

std::int64_t integer_value(const Value& value, const std::string& name, Stream stream) {
  if (const std::int64_t* number = value.integer()) return *number;
  if (const std::uint64_t* number = value.natural()) {
    if (!std::in_range<std::int64_t>(*number)) fail("{} is {}, which is too large for a range", name, *number);
    return static_cast<std::int64_t>(*number);
  }
  const DLTensor* tensor = value.tensor();
  const std::optional<DType> type = tensor ? from_dlpack(tensor->dtype) : std::nullopt;
  if (!type || is_float(*type) || tensor->ndim != 0 || tensor->data == nullptr) fail("{} must be an integer", name);
  const Queue queue(device_of(*tensor, name), stream);
  queue.refuse_capture("read an integer that shapes a range from the GPU");
  std::uint64_t bits = 0;
  queue.copy(&bits, first_element(*tensor), bytes_of(*type));
  queue.wait();
  return load_scalar(&bits, *type).as_integer();
}

Signature signature_of(const Def& def, Values inputs, Values outputs, Stream stream) {
  check_counts(def, inputs, outputs, !outputs.empty());
  Signature signature{.device = common_device(def, inputs, outputs)};
  for (const Value& input : inputs)
    signature.inputs.push_back(spec_of_input(input, def.inputs()[signature.inputs.size()], stream));
  for (const Value& output : outputs) {
    const std::string& name = def.results()[signature.outputs.size()].name;
    if (!output.spec() && !output.tensor()) fail("{}: the output {} must be a tensor, not a number", def.name, name);
    const Spec spec = normalized(output.spec() ? *output.spec() : spec_of(*output.tensor(), name), name);
    if (overlaps_itself(spec)) fail("{}: the output {} overlaps itself: it is {}", def.name, name, to_string(spec));
    signature.outputs.push_back(spec);
  }
  return signature;
}

bool reads_old_contents(const Def& def) {
  return std::ranges::any_of(def.results(), &TensorDeclaration::reads_old_contents);
}

Problem::Problem(std::shared_ptr<const Definition> definition, const Signature& signature,
                 const std::string& target_name)
    : definition(std::move(definition)),
      inputs(signature.inputs),
      outputs(signature.outputs),
      limits(signature.limits) {
  if (target_name.empty() || target_name == "cpu" || target_name == "cuda") {
    DeviceDescription found = description_of(device_for(target_name, signature.device));
    target = std::move(found.target);
    machine = std::move(found.machine);
  } else {
    target = parse_target(target_name);
    machine = target.name;
  }

  const Def& def = this->definition->def;
  for (Spec& input : inputs)
    if (input.shape.empty() && !target.is_gpu()) input = {.dtype = input.dtype, .by_value = true, .value = input.value};
  graph = this->definition->graph(inputs, outputs, limits);
  folds = !outputs.empty() && reads_old_contents(def);
  for (std::size_t input = 0; input < inputs.size(); ++input) inputs[input].dtype = graph.arguments[input].dtype;

  const Sizes sizes = typical_sizes(graph.symbols);
  while (inputs.size() + outputs.size() < graph.arguments.size())
    outputs.push_back(inferred_spec(graph.arguments[inputs.size() + outputs.size()], sizes));
  for (Symbol& symbol : graph.symbols)
    if (limits.contains(symbol.symbol.atom()->name)) symbol.typical = symbol.symbol.bounds().high;
}

std::vector<Spec> Problem::arguments() const {
  std::vector<Spec> all = inputs;
  all.append_range(outputs);
  return all;
}

std::string Problem::layout() const {
  std::string text;
  for (const Spec& input : inputs) text += (text.empty() ? "" : ", ") + to_string(input);
  for (const Spec& output : outputs) text += (&output == outputs.data() ? " -> " : ", ") + to_string(output);
  for (const auto& [name, limit] : limits) text += fmt::format("; {} up to {}", name, limit);
  if (folds) text += "; in place";
  if (graph.options.precision == Precision::fast) text += "; fast";
  if (graph.options.deterministic) text += "; deterministic";
  return text;
}

}  // namespace ricci
