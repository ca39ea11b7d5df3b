#include "engine/size_history.h"

#include <algorithm>
#include <cstdlib>

namespace ricci {
namespace {

constexpr std::size_t most_fixed_values = 4;

bool has_varied(std::set<std::int64_t>& seen, std::int64_t value) {
  if (seen.size() <= most_fixed_values) seen.insert(value);
  return seen.size() > most_fixed_values;
}

/// Whether no other axis accounts for this one's stride.
bool skips_elements(const Spec& spec, std::size_t axis) {
  if (spec.strides.empty() || std::abs(spec.strides[axis]) <= 1) return false;
  for (std::size_t inner = 0; inner < spec.shape.size(); ++inner)
    if (inner != axis && std::abs(spec.strides[inner]) * spec.shape[inner] == std::abs(spec.strides[axis]))
      return false;
  return true;
}

/// The axis with the finest stride. Strides are left to call time only outside a dynamic axis.
int innermost_axis(const Spec& spec) {
  const auto fineness = [](std::int64_t stride) { return static_cast<std::uint64_t>(std::abs(stride)) - 1; };
  return static_cast<int>(std::ranges::min_element(spec.strides, {}, fineness) - spec.strides.begin());
}

}  // namespace

SizeHistory::SizeHistory(const Signature& first) : first_(first) {
  for (const Spec& input : first.inputs) inputs_.emplace_back(input.shape.size());
}

bool SizeHistory::is_about(const Signature& signature) const {
  const auto are_alike = [](const Spec& left, const Spec& right) {
    return left.shape.size() == right.shape.size() && (left.shape.empty() || left.dtype == right.dtype);
  };
  constexpr DLDevice host{kDLCPU, 0};
  return is_same_device(signature.device.value_or(host), first_.device.value_or(host)) &&
         std::ranges::equal(signature.inputs, first_.inputs, are_alike);
}

Signature SizeHistory::generalize(Signature signature) {
  ++calls_;
  bool any_varies = false;
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    for (std::size_t axis = 0; axis < inputs_[input].size(); ++axis)
      any_varies |= has_varied(inputs_[input][axis].sizes, signature.inputs[input].shape[axis]);
  }
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    Spec& spec = signature.inputs[input];
    std::set<int> dynamic;
    for (std::size_t axis = 0; axis < spec.shape.size(); ++axis) {
      Axis& seen = inputs_[input][axis];
      // A size that was new in most calls would soon follow the first, and cost a compile for each value until then.
      seen.varies |= seen.sizes.size() > most_fixed_values || (any_varies && 2 * seen.sizes.size() > calls_);
      if (seen.varies) dynamic.insert(static_cast<int>(axis));
      if (skips_elements(spec, axis) && has_varied(seen.strides, spec.strides[axis]))
        dynamic.insert(innermost_axis(spec));
    }
    spec.dynamic.assign_range(dynamic);
  }
  return signature;
}

}  // namespace ricci
