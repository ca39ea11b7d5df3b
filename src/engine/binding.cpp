#include "engine/binding.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "graph/rewrite/stages.h"

namespace ricci {
namespace {

std::size_t word_count(Values values) {
  std::size_t count = 0;
  for (const Value& value : values) count += 3 + (value.tensor() ? 2 * std::max(value.tensor()->ndim, 0) : 0);
  return count;
}

[[noreturn]] void refuse(const Problem& problem, std::size_t argument, const Spec& given) {
  fail("this executor of {} was compiled for {} as {}, but was given {}", problem.graph.name,
       problem.definition->name_of(argument), to_string(problem.arguments()[argument]), to_string(given));
}

/// What can be checked before the symbols are known.
bool has_kind(const Spec& given, const Spec& expected) {
  if (given.shape.size() != expected.shape.size() || given.by_value != expected.by_value) return false;
  if (given.by_value) return given.value == expected.value;
  return given.dtype == expected.dtype && given.alignment >= expected.alignment;
}

bool has_layout(const Spec& given, const Argument& expected, const Sizes& sizes) {
  const std::vector<std::int64_t> strides = strides_of(given);
  const bool is_empty = element_count(given) == 0;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (given.shape[axis] != sizes(expected.shape[axis])) return false;
    if (!is_empty && given.shape[axis] != 1 && strides[axis] != sizes(expected.strides[axis])) return false;
  }
  return true;
}

/// Whether all that comes of an input is element-wise, and reads it point for point.
bool is_read_point_for_point(const Graph& graph, int input) {
  std::vector<bool> follows;
  for (const Tensor& tensor : graph.tensors) {
    follows.push_back(!tensor.stage && tensor.argument == input);
    if (!tensor.stage) continue;
    if (tensor.stage->scatter) return false;
    for (const Expr& read : reads_in(*tensor.stage)) {
      if (!follows[read->tensor]) continue;
      if (!is_elementwise(tensor) || index_subscripts(read) != tensor.stage->axes ||
          tensor.shape != graph[read->tensor].shape)
        return false;
      follows.back() = true;
    }
  }
  return true;
}

void check_outputs_are_as_compiled(const Problem& problem, bool outputs_given) {
  const Def& def = problem.definition->def;
  if (outputs_given && !problem.folds && reads_old_contents(def))
    fail("{} reads what its outputs hold, so an executor that is given outputs must be compiled with them", def.name);
  const auto is_of_a_result = [&](const Symbol& symbol) { return symbol.argument >= def.input_count; };
  if (!outputs_given && (problem.folds || std::ranges::any_of(problem.graph.symbols, is_of_a_result)))
    fail("this executor of {} was compiled with its outputs given, and needs them", def.name);
}

}  // namespace

CallKey::CallKey(const Def& def, Values inputs, const Outputs& outputs, Stream stream)
    : words_(word_count(inputs) + word_count(outputs.given())) {
  check_counts(def, inputs, outputs.given(), outputs.are_given());
  const TensorDeclaration* declared = def.tensors.data();
  for (const Value& input : inputs) add(input, *declared++, stream);
  for (const Value& output : outputs.given()) add(output, *declared++, stream);
}

void CallKey::add(const Value& value, const TensorDeclaration& declared, Stream stream) {
  std::int64_t* word = words_.data() + size_;
  if (const DLTensor* tensor = value.tensor()) {
    word = append_key(word, *tensor, declared.name);
  } else {
    *word++ = value.spec() ? -1 : -2 - (value.real() != nullptr);
  }
  if (declared.shapes_a_range) *word++ = integer_value(value, declared.name, stream);
  size_ = word - words_.data();
}

Fit::Fit(const Problem& problem, const Signature& signature) {
  check_outputs_are_as_compiled(problem, !signature.outputs.empty());
  const std::vector<Spec> expected = problem.arguments();
  std::vector<Spec> specs = signature.inputs;
  specs.append_range(signature.outputs);
  std::vector<DLTensor> views;
  for (std::size_t argument = 0; argument < specs.size(); ++argument) {
    if (!has_kind(specs[argument], expected[argument])) refuse(problem, argument, specs[argument]);
    specs[argument].dtype = expected[argument].dtype;
    views.push_back(view_of(specs[argument], nullptr));
  }
  sizes = Sizes(problem.graph.symbols, problem.graph.assumptions, views);

  for (const Argument& argument : problem.graph.arguments) {
    Spec spec{.dtype = argument.dtype};
    if (slots.size() < specs.size()) {
      spec = std::move(specs[slots.size()]);
    } else {
      for (const Index& size : argument.shape) spec.shape.push_back(sizes(size));
      spec = normalized(std::move(spec), argument.name);
    }
    if (!has_layout(spec, argument, sizes)) refuse(problem, slots.size(), spec);
    slots.emplace_back(std::move(spec));
  }
}

void check_target(const Target& target, DLDevice device, const std::string& name) {
  if (target.is_gpu() != (device.device_type == kDLCUDA))
    fail("this executor of {} was compiled for {}, but its tensors are on {}", name, target.name, to_string(device));
  static const Target host = parse_target("cpu");
  const Target& actual = target.is_gpu() ? gpu(device.device_id).target : host;
  if (target.sm != actual.sm || target.lanes > actual.lanes)
    fail("this executor of {} was compiled for {}, but {} is {}", name, target.name, to_string(device), actual.name);
}

Binding::Binding(const Problem& problem, const Routine& routine, const Signature& signature)
    : definition_(problem.definition),
      device_(signature.device ? *signature.device : device_for(problem.target.name, std::nullopt)),
      faults_(routine.outline.faults) {
  check_target(problem.target, device_, problem.graph.name);
  Fit fit(problem, signature);
  slots_ = std::move(fit.slots);
  if (signature.outputs.size() == 1 && !problem.folds) {
    const Spec& result = slots_.back().spec;
    for (int input = 0; input + 1 < std::ssize(slots_); ++input)
      slots_[input].may_be_overwritten = slots_[input].spec == result && is_read_point_for_point(problem.graph, input);
  }
  steps_ = routine.steps_for(fit.sizes);
  if (problem.target.is_gpu() && !faults_.empty())
    gpu_status_ = definition_->faults.word_for(gpu(device_.device_id), definition_->text(), faults_);
}

void Binding::run(Values inputs, const Outputs& outputs, Stream stream, void* workspace) const {
  const Queue queue(device_, stream);
  if (queue.gpu()) definition_->faults.check();
  const Frame frame(definition_->def, slots_, inputs, outputs, queue);
  alignas(16) std::int32_t status = 0;
  run_steps(steps_, frame.addresses(), queue.gpu() ? gpu_status_ : &status, queue, workspace);
  frame.finish();
  if (status != 0) throw Error(faults_.at(status - 1));
}

}  // namespace ricci
