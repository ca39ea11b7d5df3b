#include "engine/tuning/trial_data.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "base/error.h"
#include "base/scalar.h"
#include "engine/frame.h"

namespace ricci {
namespace {

/// Two schedules can differ by the rounding of the narrowest float anywhere in the graph.
Tolerance tolerance_of(const Graph& graph) {
  Tolerance loosest;
  const auto allow_for = [&](DType type) {
    if (tolerance_for(type).relative_error > loosest.relative_error) loosest = tolerance_for(type);
  };
  bool reorders = false;
  for (const Argument& argument : graph.arguments) allow_for(argument.dtype);
  for (const Tensor& tensor : graph.tensors) {
    if (!tensor.stage) continue;
    visit(tensor.stage->body, [&](const Expr& expr) { allow_for(expr->type); });
    const Reducer reducer = tensor.stage->reducer;
    reorders |= is_float(tensor.dtype) && (reducer == Reducer::sum || reducer == Reducer::product);
  }
  if (graph.options.precision == Precision::fast) allow_for(DType::bfloat16);
  if (!reorders) loosest.unequal_share = 0;
  return loosest;
}

Region::Role role_of(const Problem& problem, std::size_t argument) {
  if (argument < problem.inputs.size())
    return problem.inputs[argument].by_value ? Region::Role::number : Region::Role::input;
  const bool is_read = problem.folds && problem.definition->def.tensors[argument].reads_old_contents;
  return is_read ? Region::Role::updated : Region::Role::result;
}

void make_up(std::span<std::byte> data, DType type, std::mt19937_64& random) {
  // A prime number of values, repeated: no tile or row is likely to be a multiple of it.
  constexpr std::size_t distinct_values = 65521;
  const std::size_t period = std::min(data.size(), distinct_values * bytes_of(type));
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (std::size_t at = 0; at < period; at += bytes_of(type)) {
    const double value = uniform(random);
    store_scalar(&data[at], type, is_float(type) ? Scalar::real(value, type) : Scalar::integer(value > 0, type));
  }
  for (std::size_t at = period; at < data.size(); at += period)
    std::memcpy(&data[at], data.data(), std::min(period, data.size() - at));
}

}  // namespace

TrialLayout trial_layout(const Problem& problem) {
  TrialLayout layout{.tolerance = tolerance_of(problem.graph)};
  for (const Spec& spec : problem.arguments()) {
    const std::size_t argument = layout.regions.size();
    const ByteRange range = range_of(spec);
    const std::int64_t first = layout.bytes + align_up(-range.begin) + spec.alignment % 16;
    layout.regions.push_back({role_of(problem, argument), problem.definition->name_of(argument), spec.dtype,
                              first + range.begin, first + range.end, first});
    layout.bytes = align_up(first + range.end + 1);
  }
  return layout;
}

void fill_trial_data(std::byte* data, const TrialLayout& layout, const Problem& problem, Values inputs, Values outputs,
                     const Queue& queue) {
  std::mt19937_64 random(layout.bytes);
  const std::vector<Spec> specs = problem.arguments();
  for (std::size_t argument = 0; argument < specs.size(); ++argument) {
    const Region& region = layout.regions[argument];
    if (!region.has_data()) continue;
    const Value& value = argument < inputs.size() ? inputs[argument] : outputs[argument - inputs.size()];
    const std::span bytes(data + region.begin, data + region.end);
    if (region.role == Region::Role::number) {
      store_number(value.spec() ? Value(1) : value, specs[argument], region.name, bytes.data());
    } else if (const DLTensor* tensor = value.tensor()) {
      if (tensor->data == nullptr && !bytes.empty()) fail("{}: {} has no data", problem.graph.name, region.name);
      queue.copy(bytes.data(), first_element(*tensor) + (region.begin - region.first), bytes.size());
    } else {
      make_up(bytes, region.dtype, random);
    }
  }
  queue.wait();
}

}  // namespace ricci
