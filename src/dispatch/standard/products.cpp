#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "dispatch/standard/formulas.h"

namespace ricci::formulas {
namespace {

std::vector<std::int64_t> batch_of(const std::vector<std::int64_t>& shape) { return {shape.begin(), shape.end() - 2}; }

/// Declares a tensor, and lets its name stand for its element.
void declare(DefWriter& def, const std::string& operand, const Subscripted& access) {
  def.input(fmt::format("T({}) {}", fmt::join(access.sizes, ","), operand));
  def.let(operand, fmt::format("{}({})", operand, fmt::join(access.subscripts, ",")));
}

Operand::Pair pair_from(const DefWriter& def, std::string_view operand, std::int64_t least) {
  const Operand::Pair pair = *def[operand].setting.pair();
  if (std::ranges::min(pair) < least || std::ranges::max(pair) > INT32_MAX)
    def.refuse(fmt::format("{} is ({}), but must be from {} to {}", operand, fmt::join(pair, ","), least, INT32_MAX));
  return pair;
}

}  // namespace

Formula gemm(DefWriter& def) {
  const Broadcast batch({batch_of(def.shape("a", 2)), batch_of(def.shape("b", 2))});
  const std::size_t leading = batch.shape().size();
  const Words sizes = numbered("D", leading + 2);
  const Words indices = numbered("i", leading + 2);
  def.let_leading(leading + 2);

  std::vector<std::int64_t> shape = batch.shape();
  for (const std::string operand : {"a", "b"}) {
    const bool reduces_last = (operand == "a") != (def["trans_" + operand].integer() == 1);
    const std::string& size = sizes[shape.size()];
    const std::string& index = indices[shape.size()];
    const Subscripted own = batch.of(batch_of(def.shape(operand)));
    declare(def, operand,
            reduces_last ? Subscripted{own.sizes + Words{size, "K"}, own.subscripts + Words{index, "k"}}
                         : Subscripted{own.sizes + Words{"K", size}, own.subscripts + Words{"k", index}});
    shape.push_back(def.shape(operand).rbegin()[reduces_last]);
  }
  std::string value = def.has("alpha") ? "alpha * Product($I)" : "Product($I)";
  def.input("$real alpha");
  if (def.has("c")) {
    if (def.shape("c").size() > shape.size()) def.refuse("c has more axes than the product");
    declare(def, "c", Broadcast({shape}).of(def.shape("c")));
    def.input("$real beta");
    value += def.has("beta") ? " + (beta == 0 ? 0 : beta * $c)" : " + $c";
  }
  def.result("T($D) y");
  if (value == "Product($I)") return def.finish("\n  y($I) +=! $a * $b");
  return def.finish("\n  Product($I) +=! $a * $b\n  y($I) = " + value);
}

Formula linear(DefWriter& def) {
  def.let_leading(def.shape("x", 1).size() - 1);
  def.input("T($D,K) x");
  def.input("T(N,K) weight");
  def.input("T(N) bias");
  def.result("T($D,N) y");
  if (!def.has("bias")) return def.finish("\n  y($I,n) +=! x($I,k) * weight(n,k)");
  return def.finish(R"(
  Product($I,n) +=! x($I,k) * weight(n,k)
  y($I,n) = Product($I,n) + bias(n))");
}

Formula conv2d(DefWriter& def) {
  def.require_floats("x");
  const std::vector<std::int64_t>& image = def.shape("x", 3);
  const std::vector<std::int64_t>& filter = def.shape("weight", 4);
  const std::size_t leading = image.size() - 3;
  const std::int64_t groups = def["groups"].integer();
  if (groups < 1 || image[leading] % groups != 0 || filter[0] % groups != 0) {
    def.refuse(
        fmt::format("{} groups do not divide the {} channels and the {} filters", groups, image[leading], filter[0]));
  }
  if (def.has("bias") && def.shape("bias") != std::vector{filter[0]})
    def.refuse("bias needs one element for each filter");
  const Operand::Pair stride = pair_from(def, "stride", 1);
  const Operand::Pair padding = pair_from(def, "padding", 0);
  const Operand::Pair dilation = pair_from(def, "dilation", 1);
  Words window;
  Words ranges;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    if (image[leading + 1 + axis] + 2 * padding[axis] <= dilation[axis] * (filter[2 + axis] - 1))
      def.refuse("the filter is larger than the padded image");
    window.push_back(
        fmt::format("{} * {} + {} * {} - {}", stride[axis], "hw"[axis], dilation[axis], "rs"[axis], padding[axis]));
    ranges.push_back(fmt::format("{} in 0:({} + {} - {} * ({} - 1) - 1) / {} + 1", "hw"[axis], "HW"[axis],
                                 2 * padding[axis], dilation[axis], "RS"[axis], stride[axis]));
  }
  const auto by_group = [&](std::size_t axis) {
    return groups > 1 ? std::optional(AxisSplit{axis, groups}) : std::nullopt;
  };
  def.let_leading(leading);
  def.let("G", groups > 1 ? "G" : "");
  def.let("g", groups > 1 ? "g" : "");
  def.let("window", window);
  def.let("ranges", ranges);
  def.let("pixel", padding == Operand::Pair{0, 0} ? "x($I,$g,c,$window)" : "pad(x($I,$g,c,$window), 0)");
  def.let("sum", "($I,$g,f,h,w) +=! $pixel * weight($g,f,c,r,s)\n    where $ranges");
  def.input("T($D,$G,C,H,W) x", by_group(leading));
  def.input("T($G,F,C,R,S) weight", by_group(0));
  def.input("T($G,F) bias", by_group(0));
  def.result("y", by_group(leading));
  if (!def.has("bias")) return def.finish("\n  y$sum");
  return def.finish(R"(
  Product$sum
  y($I,$g,f,h,w) = Product($I,$g,f,h,w) + bias($g,f))");
}

Formula attention(DefWriter& def) {
  def.require_floats("query");
  const std::size_t leading = def.shape("query", 2).size() - 2;
  const std::int64_t heads = leading > 0 ? def.shape("query")[leading - 1] : 1;
  const std::int64_t key_heads = leading > 0 ? def.shape("key", leading + 2)[leading - 1] : 1;
  const bool is_grouped = heads != key_heads;
  if (is_grouped && (key_heads == 0 || heads % key_heads != 0))
    def.refuse(fmt::format("the {} heads of key do not divide the {} of query", key_heads, heads));
  const std::optional<AxisSplit> split = is_grouped ? std::optional(AxisSplit{leading - 1, key_heads}) : std::nullopt;
  def.let_leading(leading);
  def.let("G", is_grouped ? "G" : "");
  def.let("row", is_grouped ? "$I,g,m" : "$I,m");
  // As a literal, the scale leaves the weights with the type of the values, so their product may use tensor cores.
  const std::int64_t depth = def.shape("query").back();
  const double scale = def.has("scale") ? def["scale"].setting.number() : 1 / std::sqrt(static_cast<double>(depth));
  def.let("K", fmt::format("{}", depth));
  def.let("scaled", fmt::format("Dot($row,n) * {:#}", scale));
  def.let("score", def["is_causal"].integer() ? "n <= m ? $scaled : -inf" : "$scaled");
  def.input("T($D,$G,M,$K) query", split);
  def.input("T($D,N,$K) key");
  def.input("T($D,N,V) value");
  def.result("T($D,$G,M,V) y", split);
  return def.finish(R"(
  Dot($row,n) +=! query($row,k) * key($I,n,k)
  Score($row,n) = $score
  Top($row) max=! Score($row,n)
  P($row,n) = exp(Score($row,n) - Top($row))
  Total($row) +=! P($row,n)
  y($row,v) +=! P($row,n) / Total($row) * value($I,n,v))");
}

}  // namespace ricci::formulas
