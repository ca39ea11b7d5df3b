#include "graph/gradient/shifts.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "graph/edit.h"
#include "index/analysis.h"

namespace ricci {
namespace {

/// What becomes of a value when `c` is added to the element `at` of the tensor.
struct Response {
  enum class Kind : std::uint8_t {
    none,
    shifted,  ///< It gains `amount * c`.
    scaled,   ///< It is multiplied by `exp(amount * c)`.
    unknown,
  };
  Kind kind = Kind::none;
  double amount = 0;
  std::vector<Index> at = {};

  bool operator==(const Response&) const = default;
};
using Kind = Response::Kind;

Response unknown() { return {Kind::unknown}; }

/// As an amount, it never cancels and equals no other.
constexpr double not_constant = std::numeric_limits<double>::quiet_NaN();

/// A response of kind `from`, as one of kind `to` with its amount multiplied.
Response mapped(const Response& response, Kind from, Kind to, double factor) {
  if (response.kind == Kind::none) return response;
  return response.kind == from ? Response{to, response.amount * factor, response.at} : unknown();
}

/// For a sum of shifted values, or a product of scaled ones.
Response combined(Kind kind, const Response& left, const Response& right, double sign) {
  if (left.kind == Kind::none) return mapped(right, kind, kind, sign);
  if (right.kind == Kind::none) return mapped(left, kind, kind, 1);
  if (left.kind != kind || right.kind != kind || left.at != right.at) return unknown();
  const double amount = left.amount + sign * right.amount;
  return amount == 0 ? Response{} : Response{kind, amount, left.at};
}

/// `abs(x) == inf`, which no shift changes. Where it holds there is no derivative to keep.
bool tests_for_infinity(const Expr& condition) {
  return condition->is(Op::equal) && condition->operands[0]->is(Op::abs) && condition->operands[1]->is_constant() &&
         std::isinf(condition->operands[1]->value.as_real());
}

bool is_unmoved(const Expr& expr, const Response& by) {
  return expr->is_constant() &&
         (by.kind == Kind::scaled ? expr->value.as_real() == 0 : std::isinf(expr->value.as_real()));
}

Response of_choice(const Expr& choice, std::span<const Response> operands) {
  const Expr& condition = choice->operands[0];
  if (tests_for_infinity(condition) && condition->operands[0]->operands[0] == choice->operands[1]) return operands[2];
  if (operands[0].kind != Kind::none) return unknown();
  if (is_unmoved(choice->operands[1], operands[2])) return operands[2];
  return operands[1] == operands[2] || is_unmoved(choice->operands[2], operands[1]) ? operands[1] : unknown();
}

Response of_operation(const Expr& expr, std::span<const Response> operands) {
  const Response& left = operands.front();
  const Response& right = operands.back();
  const auto constant = [&](size_t at) {
    return expr->operands[at]->is_constant() ? expr->operands[at]->value.as_real() : not_constant;
  };
  if (!is_float(expr->type)) return unknown();
  switch (expr->op) {
    case Op::add:
    case Op::subtract:
      if (left.kind == Kind::scaled && left == right) return left;
      return combined(Kind::shifted, left, right, expr->op == Op::add ? 1 : -1);
    case Op::multiply:
      if (left.kind == Kind::shifted) return mapped(left, Kind::shifted, Kind::shifted, constant(1));
      if (right.kind == Kind::shifted) return mapped(right, Kind::shifted, Kind::shifted, constant(0));
      return combined(Kind::scaled, left, right, 1);
    case Op::divide:
      if (left.kind == Kind::shifted) return mapped(left, Kind::shifted, Kind::shifted, 1 / constant(1));
      return combined(Kind::scaled, left, right, -1);
    case Op::negate: return left.kind == Kind::scaled ? left : mapped(left, Kind::shifted, Kind::shifted, -1);
    case Op::exp: return mapped(left, Kind::shifted, Kind::scaled, 1);
    case Op::log: return mapped(left, Kind::scaled, Kind::shifted, 1);
    case Op::convert:
    case Op::round_to_half:
    case Op::round_to_bfloat16: return left;
    case Op::select: return of_choice(expr, operands);
    default: return unknown();
  }
}

class ShiftAnalysis {
 public:
  ShiftAnalysis(const Graph& graph, TensorId tensor) : graph_(graph), responses_(graph.size()) {
    responses_[tensor] = {Kind::shifted, 1, graph[tensor].stage->axes};
  }

  /// Tensors must come in order.
  const Response& follow(TensorId id) {
    if (graph_[id].stage) responses_[id] = of_stage(*graph_[id].stage);
    return responses_[id];
  }

 private:
  [[nodiscard]] Response of_stage(const Stage& stage) const {
    const auto is_still = [&](TensorId id) { return responses_[id].kind == Kind::none; };
    if (std::ranges::all_of(producers_of(stage), is_still)) return {};
    if (stage.scatter) return unknown();
    Response body = of_expression(stage.body);
    if (body.kind == Kind::none || stage.reducer == Reducer::none) return body;
    for (const Index& axis : stage.reduce_axes) {
      if (std::ranges::any_of(body.at, [&](const Index& at) { return mentions(at, axis); })) return unknown();
    }
    const bool is_extreme = stage.reducer == Reducer::min || stage.reducer == Reducer::max;
    return is_extreme || (stage.reducer == Reducer::sum && body.kind == Kind::scaled) ? body : unknown();
  }

  [[nodiscard]] Response of_read(const Expr& read) const {
    Response response = responses_[read->tensor];
    if (response.kind == Kind::none) return response;
    const auto subscripts = index_subscripts(read);
    if (!subscripts || read->outside == Outside::padded) return unknown();
    for (Index& at : response.at) at = substitute(at, graph_[read->tensor].stage->axes, *subscripts);
    return response;
  }

  [[nodiscard]] Response of_expression(const Expr& root) const {
    std::unordered_map<std::uint64_t, Response> parts;
    visit(root, [&](const Expr& part) {
      std::vector<Response> operands;
      for (const Expr& operand : part->operands) operands.push_back(parts.at(operand->hash));
      if (std::ranges::all_of(operands, [](const Response& operand) { return operand.kind == Kind::none; })) {
        parts[part->hash] = part->is_read() ? of_read(part) : Response{};
      } else {
        parts[part->hash] = part->is_read() ? unknown() : of_operation(part, operands);
      }
    });
    return parts.at(root->hash);
  }

  const Graph& graph_;
  std::vector<Response> responses_;
};

}  // namespace

bool cancels_out(const Graph& graph, TensorId tensor, std::span<const TensorId> results) {
  if (std::ranges::contains(results, tensor)) return false;
  ShiftAnalysis analysis(graph, tensor);
  for (TensorId id = tensor + 1; id < graph.size(); ++id) {
    if (analysis.follow(id).kind != Kind::none && std::ranges::contains(results, id)) return false;
  }
  return true;
}

}  // namespace ricci
