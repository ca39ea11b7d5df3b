#include "graph/gradient/gradient.h"

#include <algorithm>

#include "base/error.h"
#include "graph/fold.h"
#include "graph/gradient/reductions.h"
#include "graph/gradient/shifts.h"
#include "graph/gradient/transpose.h"

namespace ricci {
namespace {

bool has_no_points(std::span<const Index> extents) { return std::ranges::contains(extents, Index(0)); }

void check_positions(const Graph& forward, std::span<const Argument> arguments, const std::vector<int>& positions,
                     std::string_view role) {
  for (const int position : positions) {
    if (position < 0 || position >= std::ssize(arguments) || std::ranges::count(positions, position) > 1) {
      fail("{} has {} {}(s); a gradient takes each at most once, and cannot take position {}", forward.name,
           arguments.size(), role, position);
    }
    const Argument& argument = arguments[position];
    if (is_float(argument.dtype)) continue;
    fail("{} {} of {} has type {}, and only floats have gradients", role, argument.name, forward.name,
         name_of(argument.dtype));
  }
}

/// What has flowed back to a tensor so far.
struct Inflow {
  std::vector<Index> axes;
  std::vector<Product> gathers = {};
  std::vector<Stage> scatters = {};
};

class Backward {
 public:
  Backward(const Graph& forward, const GradientRequest& request)
      : forward_(forward),
        request_(request),
        input_count_(static_cast<int>(
            std::ranges::count_if(forward.arguments, [](const Argument& each) { return !each.result; }))),
        graph_{forward.name + "_backward", forward.options, {}, {}, {}, forward.assumptions},
        writer_(graph_, NamePool(forward)),
        chain_(graph_, active_) {}

  Graph run() {
    const std::span arguments(forward_.arguments);
    check_positions(forward_, arguments.first(input_count_), request_.inputs, "input");
    check_positions(forward_, arguments.subspan(input_count_), request_.results, "result");
    if (request_.inputs.empty()) fail("no gradient of {} is asked for", forward_.name);
    graph_.arguments.assign(arguments.begin(), arguments.begin() + input_count_);
    for (const Symbol& symbol : forward_.symbols) {
      if (symbol.argument < input_count_) graph_.symbols.push_back(symbol);
    }
    std::vector<std::string> names;  // The plain names go to the arguments.
    for (const int input : request_.inputs) names.push_back(writer_.fresh("d" + arguments[input].name));
    const std::vector<TensorId> cotangents = copy_forward();
    find_active_tensors();
    for (size_t at = 0; at < cotangents.size(); ++at) {
      Inflow& inflow = inflows_[results_[at]];
      inflow.gathers.push_back(Product().times(Expr::read(cotangents[at], graph_[cotangents[at]].dtype, inflow.axes)));
    }
    for (auto id = static_cast<TensorId>(active_.size()); id-- > 0;) {
      if (active_[id] && graph_[id].stage) pass_back(id);
    }
    for (size_t at = 0; at < names.size(); ++at) add_result(request_.inputs[at], names[at]);
    drop_unused_tensors(graph_);
    return std::move(graph_);
  }

 private:
  /// Returns the cotangents, which follow the inputs.
  std::vector<TensorId> copy_forward() {
    std::vector<TensorId> numbers(forward_.size());
    for (TensorId id = 0; id < forward_.size(); ++id) {
      if (forward_[id].stage) continue;
      if (forward_[id].argument >= input_count_)
        fail("{} updates {} in place, so it has no gradient", forward_.name, forward_[id].label);
      numbers[id] = graph_.size();
      graph_.tensors.push_back(forward_[id]);
    }
    std::vector<TensorId> cotangents;
    for (const int position : request_.results) {
      const Argument& result = forward_.arguments[input_count_ + position];
      const std::string name = writer_.fresh("d" + result.name);
      cotangents.push_back(graph_.size());
      graph_.tensors.push_back({name, result.dtype, result.shape, {}, static_cast<int>(graph_.arguments.size()), name});
      graph_.arguments.push_back({name, result.dtype, result.shape, dense_strides(result.shape)});
    }
    for (TensorId id = 0; id < forward_.size(); ++id) {
      if (!forward_[id].stage) continue;
      Tensor tensor = forward_[id];
      renumber(*tensor.stage, numbers);
      if (tensor.stage->scatter) tensor.stage->scatter->initial = private_copy(tensor.stage->scatter->initial);
      factor_sum(tensor);
      numbers[id] = graph_.size();
      graph_.tensors.push_back(std::move(tensor));
    }
    for (const int position : request_.results)
      results_.push_back(numbers[*forward_.arguments[input_count_ + position].result]);
    return cotangents;
  }

  /// A scatter overwrites its initial values, which the backward part may need.
  TensorId private_copy(TensorId id) {
    std::vector<Index> axes;
    for (const Index& extent : graph_[id].shape) axes.push_back(writer_.fresh_variable("i", extent));
    const DType type = graph_[id].dtype;
    return writer_.add(graph_[id].name, type, {axes, {}, Reducer::none, Expr::read(id, type, axes)});
  }

  /// Moves the reads that do not vary within a sum out of it. In attention, the gradient of the divisor
  /// then needs only the sum, and not every score.
  void factor_sum(Tensor& tensor) {
    Stage& stage = *tensor.stage;
    if (stage.reducer != Reducer::sum || stage.scatter || !is_float(tensor.dtype) ||
        has_no_points(extents_of(stage.reduce_axes)))
      return;
    const Product body = Product().times(stage.body);
    const auto stays_out = [&](const Expr& part) {
      return !mentions_any(part, stage.reduce_axes) && !reads_in(part).empty();
    };
    if (std::ranges::none_of(body.factors, stays_out) && std::ranges::none_of(body.divisors, stays_out)) return;
    const Product sum = writer_.sum(tensor.name + "_sum", stage.body->type, body, stage.axes, stage.reduce_axes);
    stage = {stage.axes, {}, Reducer::none, sum.expr(stage.body->type)};
  }

  void find_active_tensors() {
    std::vector<std::string> axis_names;
    for (const Tensor& tensor : graph_.tensors) {
      const std::optional<Stage>& stage = tensor.stage;
      const bool varies = stage ? chain_.is_active(stage->body) || (stage->scatter && active_[stage->scatter->initial])
                                : std::ranges::contains(request_.inputs, tensor.argument);
      const bool is_extreme =
          stage && !stage->scatter && (stage->reducer == Reducer::min || stage->reducer == Reducer::max);
      const auto id = static_cast<TensorId>(active_.size());
      active_.push_back(varies && is_float(tensor.dtype) && !has_no_points(tensor.shape) &&
                        !(is_extreme && cancels_out(graph_, id, results_)));
      Inflow& inflow = inflows_.emplace_back();
      for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
        if (axis == axis_names.size()) axis_names.push_back(writer_.fresh("i" + std::to_string(axis)));
        inflow.axes.push_back(stage && !stage->scatter ? stage->axes[axis]
                                                       : Index::variable(axis_names[axis], tensor.shape[axis]));
      }
    }
  }

  /// The whole adjoint of a tensor, as a read at its inflow's axes.
  Expr adjoint_of(TensorId id) {
    Inflow& inflow = inflows_[id];
    const DType type = graph_[id].dtype;
    const std::string name = "d" + graph_[id].name;
    Expr total = sum_of(inflow.gathers, type).expr(type);
    for (Stage& scatter : inflow.scatters) {
      scatter.scatter->initial = writer_.add(name + "_start", type, {inflow.axes, {}, Reducer::none, total});
      total = Expr::read(writer_.add(name, type, scatter, graph_[id].label), type, inflow.axes);
    }
    if (total->is_read() && total->outside == Outside::never && total->type == type) return total;
    return writer_.define(name, type, {inflow.axes, {}, Reducer::none, total});
  }

  void pass_back(TensorId id) {
    if (inflows_[id].gathers.empty() && inflows_[id].scatters.empty()) return;
    const Stage stage = *graph_[id].stage;
    if (has_no_points(extents_of(stage.reduce_axes))) return;
    const bool is_element_wise = stage.reducer == Reducer::none && !stage.scatter;
    for (const Seed& seed : seeds_of(writer_, id, adjoint_of(id), inflows_[id].axes)) {
      if (has_no_points(extents_of(seed.variables))) continue;
      const Expr value = is_element_wise ? Expr::read(id, graph_[id].dtype, stage.axes) : seed.value;
      for (const ReadAdjoint& at_read : chain_.pass_back(seed.value, value, seed.adjoint)) {
        const TensorId source = at_read.read->tensor;
        const DType carrier = computed(at_read.read->type);
        const Flow flow{"d" + graph_[source].name + "_part",
                        computed(seed.value->type) == carrier ? seed.value->type : carrier, seed.variables, at_read};
        Inflow& inflow = inflows_[source];
        if (const auto gather = as_gather(writer_, flow, inflow.axes)) {
          inflow.gathers.push_back(*gather);
        } else {
          inflow.scatters.push_back(as_scatter(writer_, flow));
        }
      }
    }
  }

  void add_result(int input, const std::string& name) {
    const auto id =
        static_cast<TensorId>(std::ranges::find(graph_.tensors, input, &Tensor::argument) - graph_.tensors.begin());
    const Expr adjoint = adjoint_of(id);
    const std::vector<Index>& axes = inflows_[id].axes;
    TensorId result = adjoint->tensor;
    const bool is_its_own = result >= std::ssize(active_) && index_subscripts(adjoint) == axes &&
                            graph_[result].shape == graph_[id].shape &&
                            !std::ranges::contains(graph_.arguments, result, &Argument::result);
    if (!is_its_own) result = add_stage(graph_, name, adjoint->type, {axes, {}, Reducer::none, adjoint});
    graph_.tensors[result].name = name;
    const std::vector<Index>& shape = graph_[result].shape;
    graph_.arguments.push_back(
        {.name = name, .dtype = adjoint->type, .shape = shape, .strides = dense_strides(shape), .result = result});
  }

  const Graph& forward_;
  const GradientRequest& request_;
  int input_count_;
  Graph graph_;
  StageWriter writer_;
  std::vector<TensorId> results_;  // Those that have a cotangent.
  std::vector<bool> active_;       // For each tensor up to the end of the forward part, as are the inflows.
  std::vector<Inflow> inflows_;
  ChainRule chain_;
};

}  // namespace

Graph gradient(const Graph& forward, const GradientRequest& request) { return Backward(forward, request).run(); }

}  // namespace ricci
