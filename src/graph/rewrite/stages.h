#pragma once
#include "graph/edit.h"

namespace ricci {

[[nodiscard]] std::vector<Expr> reads_in(const Stage& stage);
/// The distinct tensors that must be known before this one, in order.
[[nodiscard]] std::vector<TensorId> producers_of(const Tensor& tensor);
/// The axes, then the reduction axes.
[[nodiscard]] std::vector<Index> all_axes(const Stage& stage);

[[nodiscard]] bool pads_with_zero(const Expr& read);
[[nodiscard]] bool is_elementwise(const Tensor& tensor);

/// The body of the element-wise stage that `read` names, at the read's subscripts. Nothing for any other expression.
[[nodiscard]] std::optional<Expr> definition_of(const Graph& graph, const Expr& read);

/// A condition on indices alone, as numbers that are all at least 0 just where it holds. Nothing for any other.
[[nodiscard]] std::optional<std::vector<Index>> index_tests(const Expr& condition);

/// A stage that reads a tensor point for point.
[[nodiscard]] Stage copy_of(const Graph& graph, TensorId id);

/// Appends a stage, named after `origin`, and returns a read of it at its own axes.
/// The graph is out of order until `sort_stages`.
Expr add_part(Graph& graph, TensorId origin, DType dtype, const Stage& stage);

/// Puts producers before their consumers, and drops the stages that no result needs.
/// The tensors in `first` come as early as they can.
[[nodiscard]] Graph sort_stages(Graph graph, std::span<const TensorId> first = {});

}  // namespace ricci
