#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cfloat>

#include "dispatch/standard/formulas.h"

namespace ricci::formulas {
namespace {

/// A norm is over as many of the last axes as its weight or bias has, or else over one.
/// Lets `$I` and `$D` stand for the other axes, `$J` and `$N` for those, and `$count` for their points.
void declare_norm(DefWriter& def, std::initializer_list<std::string_view> affine) {
  def.require_floats("x");
  std::size_t normed = 1;
  for (const std::string_view operand : affine)
    if (def.has(operand)) normed = def.shape(operand, 1).size();
  def.let_leading(def.shape("x", normed).size() - normed);
  def.let("J", numbered("k", normed));
  def.let("N", numbered("N", normed));
  def.let("count", fmt::format("({})", fmt::join(numbered("N", normed), " * ")));
  def.let("scaled", def.has("weight") ? " * weight($J)" : "");
  def.input("T($D,$N) x");
}

Formula rms_norm_of(DefWriter& def, const std::string& statement, const std::string& source) {
  def.input("T($N) weight");
  def.input("$real eps");
  const double epsilon = def["x"].spec().dtype == DType::float64 ? DBL_EPSILON : FLT_EPSILON;
  def.let("eps", def.has("eps") ? "eps" : fmt::format("{}", epsilon));
  def.let("x", source + "($I,$J)");
  return def.finish(statement + R"(
  Power($I) +=! $x * $x
  y($I,$J) = $x * rsqrt(Power($I) / $count + $eps)$scaled)");
}

}  // namespace

Formula softmax(DefWriter& def) {
  def.require_floats("x");
  const std::size_t rank = def.shape("x", 1).size();
  def.let_leading(rank);
  def.let("row", without(numbered("i", rank), def.axis(rank)));
  def.input("T($D) x");
  def.result("y");
  return def.finish(R"(
  Top($row) max=! x($I)
  Total($row) +=! exp(x($I) - Top($row))
  y($I) = exp(x($I) - Top($row)) / Total($row))");
}

Formula causal_softmax(DefWriter& def) {
  def.require_floats("x");
  def.let_leading(def.shape("x", 2).size() - 2);
  def.input("T($D,M,N) x");
  def.result("y");
  return def.finish(R"(
  Score($I,m,n) = n <= m + N - M ? x($I,m,n) : -inf
  Top($I,m) max=! Score($I,m,n)
  Total($I,m) +=! exp(Score($I,m,n) - Top($I,m))
  y($I,m,n) = exp(Score($I,m,n) - Top($I,m)) / Total($I,m))");
}

Formula layer_norm(DefWriter& def) {
  declare_norm(def, {"bias", "weight"});
  def.input("T($N) weight");
  def.input("T($N) bias");
  def.input("$real eps");
  def.result("T($D,$N) y");
  def.let("shifted", def.has("bias") ? " + bias($J)" : "");
  return def.finish(R"(
  Total($I) +=! x($I,$J)
  Centred($I,$J) = x($I,$J) - Total($I) / $count
  Spread($I) +=! Centred($I,$J) * Centred($I,$J)
  y($I,$J) = Centred($I,$J) * rsqrt(Spread($I) / $count + eps)$scaled$shifted)");
}

Formula rms_norm(DefWriter& def) {
  declare_norm(def, {"weight"});
  def.result("T($D,$N) y");
  return rms_norm_of(def, "", "x");
}

Formula add_rms_norm(DefWriter& def) {
  declare_norm(def, {"weight"});
  def.input("T($D,$N) residual");
  def.result("T($D,$N) y");
  def.result("sum");
  return rms_norm_of(def, "\n  sum($I,$J) = x($I,$J) + residual($I,$J)", "sum");
}

Formula cross_entropy(DefWriter& def) {
  def.require_floats("logits");
  def.require_integers("target");
  def.let_leading(def.shape("logits", 1).size() - 1);
  def.input("T($D,C) logits");
  def.input("Id($D) target");
  def.input("int64 ignore_index");
  const std::string_view reduction = *def["reduction"].setting.word();
  def.result(reduction == "none" ? "T($D) y" : "T() y");
  def.let("each", R"(
  Top($I) max=! logits($I,c)
  Total($I) +=! exp(logits($I,c) - Top($I))
  Loss($I) = target($I) == ignore_index ? 0 : log(Total($I)) - (logits($I,target($I)) - Top($I)))");
  if (reduction == "none") return def.finish("$each\n  y($I) = Loss($I)");
  def.let("summed", def.shape("target").empty() ? "=" : "+=!");
  if (reduction == "sum") return def.finish("$each\n  y() $summed Loss($I)");
  return def.finish(R"($each
  Sum() $summed Loss($I)
  Count() $summed int64(target($I) != ignore_index)
  y() = Sum() / Count())");
}

}  // namespace ricci::formulas
