#include "lower/prepared.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "base/error.h"
#include "graph/rewrite/mask.h"
#include "graph/rewrite/rewrite.h"
#include "graph/rewrite/signs.h"
#include "graph/rewrite/stages.h"

namespace ricci {
namespace {

std::vector<std::vector<TensorId>> consumers_in(const Graph& graph) {
  std::vector<std::vector<TensorId>> consumers(graph.size());
  for (TensorId id = 0; id < graph.size(); ++id) {
    for (const TensorId producer : producers_of(graph[id])) consumers[producer].push_back(id);
  }
  return consumers;
}

bool reads_point_for_point(const Tensor& reader, TensorId source) {
  return is_elementwise(reader) && std::ranges::all_of(reads_in(*reader.stage), [&](const Expr& read) {
           return read->tensor != source ||
                  (read->outside == Outside::never && index_subscripts(read) == reader.stage->axes);
         });
}

/// The tensors from a result's old contents to the stage that overwrites them, if each is read
/// only by the next and point for point. Then no thread can see what another has written.
std::vector<TensorId> in_place_chain(const Graph& graph, const std::vector<std::vector<TensorId>>& consumers,
                                     TensorId old) {
  const TensorId result = *graph.arguments[graph[old].argument].result;
  std::vector<TensorId> chain{old};
  while (chain.back() != result) {
    if (consumers[chain.back()].size() != 1) return {};
    const Tensor& next = graph[consumers[chain.back()].front()];
    if (next.stage->scatter && next.stage->scatter->initial == chain.back()) break;
    if (!reads_point_for_point(next, chain.back()) || next.shape != graph[old].shape) return {};
    chain.push_back(consumers[chain.back()].front());
  }
  return chain;
}

bool is_old_contents(const Graph& graph, TensorId id) {
  return !graph[id].stage && graph.arguments[graph[id].argument].result;
}

/// Moves a tensor's definition to a new tensor, and leaves a copy of that in its place.
void insert_copy(Graph& graph, TensorId id) {
  const Tensor original = graph[id];
  const TensorId moved = add_part(graph, id, original.dtype, copy_of(graph, id))->tensor;
  graph.tensors[moved].stage = original.stage;
  graph.tensors[moved].argument = std::exchange(graph.tensors[id].argument, -1);
  graph.tensors[id].stage = copy_of(graph, moved);
}

/// Adds the copies without which a result could not be written safely or exactly.
Graph insert_copies(Graph graph) {
  const auto consumers = consumers_in(graph);
  for (TensorId id = graph.size() - 1; id >= 0; --id) {
    if (is_old_contents(graph, id) && in_place_chain(graph, consumers, id).empty()) insert_copy(graph, id);
  }
  for (const Argument& argument : graph.arguments) {
    if (!argument.result || !is_16_bit_float(argument.dtype)) continue;
    const Stage& stage = *graph[*argument.result].stage;
    if (stage.scatter && stage.reducer != Reducer::none) insert_copy(graph, *argument.result);
  }
  return sort_stages(std::move(graph));
}

void find_homes(const Graph& graph, std::vector<Facts>& facts) {
  for (int position = 0; position < std::ssize(graph.arguments); ++position) {
    if (const auto result = graph.arguments[position].result) facts[*result].argument = position;
  }
  for (TensorId id = graph.size() - 1; id >= 0; --id) {
    const Tensor& tensor = graph[id];
    Facts& own = facts[id];
    if (!tensor.stage) own.argument = tensor.argument;
    if (own.home < 0) own.home = id;
    own.is_present = !tensor.stage;
    own.must_be_stored = own.argument >= 0 || own.runs_alone;
    if (tensor.stage && tensor.stage->scatter) {
      Facts& initial = facts[tensor.stage->scatter->initial];
      initial.argument = own.argument;
      initial.home = own.home;
      initial.runs_alone = own.runs_alone = own.must_be_stored = true;
    }
    const bool is_rounded = is_elementwise(tensor) && own.home == id && is_16_bit_float(tensor.dtype) &&
                            tensor.stage->body->is(rounding_to(tensor.dtype));
    own.stored = is_rounded ? tensor.dtype : computed(tensor.dtype);
    if (own.argument >= 0) own.stored = graph.arguments[own.argument].dtype;
    own.strides = own.argument >= 0 ? graph.arguments[own.argument].strides : dense_strides(tensor.shape);
  }
}

/// A result's old contents must be read before any kernel overwrites them, or by the very thread that does.
void protect_old_contents(const Graph& graph, std::vector<Facts>& facts) {
  const auto consumers = consumers_in(graph);
  for (TensorId id = 0; id < graph.size(); ++id) {
    if (!is_old_contents(graph, id)) continue;
    std::vector<TensorId> chain = in_place_chain(graph, consumers, id);
    for (const TensorId link : chain) facts[link].in_place = true;
    Facts& last = facts[chain.empty() ? consumers[id].front() : chain.back()];
    last.must_be_stored = last.runs_alone = true;
    const bool only_copies = chain.size() == 2 && graph[chain.back()].stage->body->is_read() &&
                             graph[chain.back()].stage->body->tensor == id;
    last.is_present = only_copies && last.argument == facts[id].argument;
  }
}

/// Row-major, with each row on whole lines of the cache, or on whole vectors if it is short.
std::vector<Index> aligned_strides(std::vector<Index> shape) {
  if (shape.size() > 1) {
    const int granule = shape.back().bounds().high > 256 ? 64 : 8;
    shape.back() = ceil_div(shape.back(), granule) * granule;
  }
  return dense_strides(shape);
}

void find_matrix_forms(const Graph& graph, std::vector<Facts>& facts) {
  for (TensorId id = 0; id < graph.size(); ++id) {
    const auto& stage = graph[id].stage;
    if (!stage || stage->scatter || stage->reducer != Reducer::sum) continue;
    facts[id].matrix = as_matrix_form(graph, stage->body);
    const auto& shifted = facts[id].shifted;
    if (facts[id].matrix && shifted && shifted->weight)
      facts[id].shifted_matrix = as_matrix_form(graph, *shifted->weight);
  }
  // A temporary that is only ever such a factor may as well be stored in 16 bits, as the copy engine likes it.
  for (TensorId id = 0; id < graph.size(); ++id) {
    const auto is_inside = [&](const Expr& factor) {
      const bool is_itself = factor->is_read() && factor->tensor == id;
      return !is_itself && std::ranges::any_of(reads_in(factor), [&](const Expr& read) { return read->tensor == id; });
    };
    const auto only_multiplies = [&](TensorId consumer) {
      const auto& form = facts[consumer].matrix;
      return form && form->type == graph[id].dtype && std::ranges::none_of(form->products, [&](const auto& factors) {
               return std::ranges::any_of(factors, is_inside);
             });
    };
    if (facts[id].must_be_stored || !std::ranges::all_of(facts[id].consumers, only_multiplies)) continue;
    facts[id].stored = graph[id].dtype;
    facts[id].strides = aligned_strides(graph[id].shape);
  }
}

void count_waves(const Graph& graph, std::vector<Facts>& facts) {
  std::vector<std::map<std::uint64_t, int>> finished(graph.size());  // By the hash of the reduction axes.
  for (TensorId id = 0; id < graph.size(); ++id) {
    for (const TensorId producer : facts[id].producers) {
      for (const auto& [axes, waves] : finished[producer]) finished[id][axes] = std::max(finished[id][axes], waves);
    }
    if (graph[id].stage && !graph[id].stage->reduce_axes.empty())
      facts[id].wave = finished[id][hash_of(graph[id].stage->reduce_axes)]++;
  }
}

std::vector<CheckedRead> checked_reads(const Stage& stage) {
  const auto logical = [](Op op, std::vector<Expr> operands) {
    return Expr::apply(op, DType::boolean, std::move(operands));
  };
  const Expr always = Expr::constant(Scalar::integer(1, DType::boolean), DType::boolean);
  std::vector<CheckedRead> checks;
  for (const Expr& formula : expressions_of(stage)) {
    std::vector<Expr> order;
    visit(formula, [&](const Expr& expr) { order.push_back(expr); });
    if (std::ranges::none_of(order, [](const Expr& expr) { return expr->outside == Outside::checked; })) continue;
    std::map<std::uint64_t, Expr> chosen{{formula->hash, always}};
    for (const Expr& user : std::views::reverse(order)) {
      const ExprNode& node = *user;
      const Expr reached = chosen.at(node.hash);
      if (node.outside == Outside::checked) checks.push_back({user, reached});
      for (size_t at = 0; at < node.operands.size(); ++at) {
        Expr path = reached;
        if (node.is(Op::select) && at > 0)
          path = logical(Op::logical_and,
                         {path, at == 1 ? node.operands[0] : logical(Op::logical_not, {node.operands[0]})});
        const auto [known, added] = chosen.emplace(node.operands[at]->hash, path);
        if (!added && known->second != path) known->second = logical(Op::logical_or, {known->second, path});
      }
    }
  }
  return checks;
}

std::set<std::uint64_t> decays_in(const Graph& graph) {
  std::set<std::uint64_t> hashes;
  for (const Tensor& tensor : graph.tensors) {
    if (!tensor.stage) continue;
    visit(tensor.stage->body, [&](const Expr& expr) {
      if (expr->is(Op::exp) && is_never_positive(graph, expr->operands[0])) hashes.insert(expr->hash);
    });
  }
  return hashes;
}

bool tests_equality(const Graph& graph) {
  bool found = false;
  for (const Tensor& tensor : graph.tensors) {
    if (!tensor.stage) continue;
    visit(tensor.stage->body, [&](const Expr& expr) {
      found = found || ((expr->is(Op::equal) || expr->is(Op::not_equal)) && is_float(expr->operands[0]->type));
    });
  }
  return found;
}

}  // namespace

TensorId Prepared::find(std::string_view name) const {
  const auto found = std::ranges::find(graph.tensors, name, &Tensor::name);
  if (found != graph.tensors.end()) return static_cast<TensorId>(found - graph.tensors.begin());
  std::vector<std::string_view> names;
  for (const Tensor& tensor : graph.tensors) names.push_back(tensor.name);
  fail("the schedule names a tensor {}, but {} has only {}", name, graph.name, fmt::join(names, ", "));
}

std::vector<std::string> Prepared::axis_names() const {
  std::vector<std::string> names;
  for (const Facts& tensor : facts) {
    for (const Index& axis : tensor.axes) {
      if (!std::ranges::contains(names, axis.name())) names.push_back(axis.name());
    }
  }
  return names;
}

std::vector<bool> Prepared::present() const {
  std::vector<bool> in_memory;
  for (const Facts& tensor : facts) in_memory.push_back(tensor.is_present);
  return in_memory;
}

Prepared prepare(const Graph& graph, const Rewrites& rewrites) {
  Graph rewritten = insert_copies(graph);
  if (rewrites.flatten) rewritten = flatten_axes(std::move(rewritten));
  if (rewrites.factor) rewritten = name_gathered_factors(factor_sums(std::move(rewritten)));
  if (rewrites.separate) rewritten = separate_windows(std::move(rewritten));
  if (rewrites.repack) rewritten = repack_factors(std::move(rewritten));
  if (rewrites.pieces) rewritten = cut_into_pieces(std::move(rewritten));
  if (rewrites.split > 1) rewritten = split_reductions(std::move(rewritten), rewrites.split);
  rewritten = place_fmas(name_axes(std::move(rewritten)));

  std::vector<Facts> facts(rewritten.size());
  auto consumers = consumers_in(rewritten);
  for (TensorId id = 0; id < rewritten.size(); ++id) {
    facts[id].producers = producers_of(rewritten[id]);
    facts[id].consumers = std::move(consumers[id]);
    if (!rewritten[id].stage) continue;
    facts[id].axes = all_axes(*rewritten[id].stage);
    facts[id].checks = checked_reads(*rewritten[id].stage);
    facts[id].centred = as_centred_sum(rewritten, id);
    facts[id].shifted = as_shifted_sum(rewritten, id);
    facts[id].live = facts[id].shifted ? mask_of(rewritten, facts[id].shifted->score, Reducer::max)
                                       : mask_of(rewritten, rewritten[id].stage->body, rewritten[id].stage->reducer);
    if (const auto& shifted = facts[id].shifted)
      facts[shifted->top].scaled_max = without_scale(rewritten, rewritten[shifted->top].stage->body);
  }
  find_homes(rewritten, facts);
  protect_old_contents(rewritten, facts);
  find_matrix_forms(rewritten, facts);
  count_waves(rewritten, facts);
  const bool has_test = tests_equality(rewritten);
  std::set<std::uint64_t> decays = decays_in(rewritten);
  return {std::move(rewritten), std::move(facts), has_test, std::move(decays)};
}

}  // namespace ricci
