#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "dispatch/operands.h"
#include "ricci/implementation.h"

namespace ricci {

class Binding;

/// One axis, seen as two.
struct AxisSplit {
  std::size_t axis = 0;
  std::int64_t outer = 1;  ///< The size of the first. It is positive.
};

/// Where one argument of a Ricci program comes from.
struct Feed {
  std::size_t operand = 0;  ///< A position among the operands; one past the last stands for the outputs.
  std::size_t item = 0;     ///< A position in that list.
  std::optional<AxisSplit> split = {};
};

[[nodiscard]] inline Value fed_value(const Feed& feed, const Invocation& call) {
  return feed.operand < call.inputs.size() ? values_in(call.inputs[feed.operand])[feed.item] : call.outputs[feed.item];
}

/// A Ricci program that computes one call of an operator.
struct Formula {
  Function function;
  std::vector<Feed> inputs;
  std::vector<Feed> results;

  /// The operator's outputs.
  [[nodiscard]] std::vector<Spec> infer(const CallLayout& layout) const;
};

/// The `prepare` of an implementation that is a Ricci program. Frameworks that trace a call look for one of these.
struct FormulaPreparer {
  std::function<Formula(const CallLayout&)> formula_for;

  Instance operator()(const CallLayout& layout) const;
};

/// The `run` of its instances. It serves one layout alone, sees to overlaps itself, and needs no workspace given.
struct FormulaRun {
  Formula formula;
  std::shared_ptr<const Binding> binding;

  void operator()(const Invocation& call) const;
  void tune_schedule(const Invocation& call, const TuneOptions& options) const;
};

}  // namespace ricci
