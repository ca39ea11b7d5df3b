#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/dtype.h"
#include "dispatch/standard/formulas.h"

namespace ricci::formulas {
namespace {

int category_of(DType type) { return is_float(type) + (type != DType::boolean); }

/// The type of a sum, as in PyTorch.
DType promoted(DType left, DType right) {
  const auto [low, high] = std::minmax(left, right);
  if (low == DType::float16 && high == DType::bfloat16) return DType::float32;
  if (category_of(low) != 1 || is_signed_integer(low) || !is_signed_integer(high)) return high;
  if (low >= DType::uint32) return DType::int64;
  return std::max(high, low == DType::uint8 ? DType::int16 : DType::int32);
}

/// A number counts only if it is of a higher category than the tensor, and a float then gives `float`.
DType promoted(const Spec& a, const Spec& b) {
  if (a.shape.empty() == b.shape.empty()) return promoted(a.dtype, b.dtype);
  const auto [number, tensor] = a.shape.empty() ? std::pair(a, b) : std::pair(b, a);
  if (category_of(number.dtype) <= category_of(tensor.dtype)) return tensor.dtype;
  return number.by_value && number.dtype == DType::float64 ? DType::float32 : number.dtype;
}

/// Lets `$a` and `$b` stand for the broadcast operands, and `$carried` for the type that they are combined in.
void declare_broadcast(DefWriter& def) {
  const Broadcast broadcast({def.shape("a"), def.shape("b")});
  const bool is_number = def["b"].is_number;
  const DType given = def["a"].spec().dtype;
  const bool keeps_type = is_number && category_of(def["b"].spec().dtype) <= category_of(given);
  const DType type = keeps_type ? given : promoted(def["a"].spec(), def["b"].spec());
  def.let("type", std::string(name_of(type)));
  def.let("carried", std::string(name_of(computed(type))));
  def.let_leading(broadcast.shape().size());
  for (const std::string operand : {"a", "b"}) {
    const Subscripted access = broadcast.of(def.shape(operand));
    const DType own = operand == "b" && is_number ? computed(type) : def[operand].spec().dtype;
    def.input(fmt::format("{}({}) {}", name_of(own), fmt::join(access.sizes, ","), operand));
    const std::string read = fmt::format("{}({})", operand, fmt::join(access.subscripts, ","));
    def.let(operand, computed(own) == computed(type) ? read : "$carried(" + read + ")");
  }
  def.result("$type($D) y");
}

Formula pointwise(DefWriter& def, const std::string& value) {
  def.let_leading(def.shape("x").size());
  def.input("T($D) x");
  def.result("T($D) y");
  return def.finish("\n  y($I) = " + value);
}

/// Picks among the tensors `first:last` by the index k, in a balanced tree. The one at `first` begins at `start`.
std::string piece_at(const Words& indices, std::size_t axis, std::size_t first, std::size_t last,
                     const std::string& start) {
  if (last - first == 1) {
    Words subscripts = indices;
    if (first > 0) subscripts[axis] = fmt::format("k - ({})", start);
    return fmt::format("tensors{}({})", first, fmt::join(subscripts, ","));
  }
  const std::size_t middle = (first + last) / 2;
  const std::string border = fmt::format("{}", fmt::join(numbered("N", middle), "+"));
  return fmt::format("(k < {} ? {} : {})", border, piece_at(indices, axis, first, middle, start),
                     piece_at(indices, axis, middle, last, border));
}

}  // namespace

Formula add(DefWriter& def) {
  declare_broadcast(def);
  def.input("$carried alpha");
  return def.finish(def.has("alpha") ? "\n  y($I) = $a + alpha * $b" : "\n  y($I) = $a + $b");
}

Formula mul(DefWriter& def) {
  declare_broadcast(def);
  return def.finish("\n  y($I) = $a * $b");
}

Formula cast(DefWriter& def) {
  def.let_leading(def.shape("x").size());
  def.let("type", std::string(name_of(*def["dtype"].setting.dtype())));
  def.input("T($D) x");
  def.result("y");
  return def.finish("\n  y($I) = $type(x($I))");
}

Formula cat(DefWriter& def) {
  const std::size_t count = def["tensors"].specs.size();
  const std::size_t rank = def.shape("tensors", 1).size();
  const std::size_t axis = def.axis(rank);
  Words sizes = numbered("D", rank);
  Words indices = numbered("i", rank);
  indices[axis] = std::string("k");
  for (std::size_t item = 0; item < count; ++item) {
    sizes[axis] = fmt::format("N{}", item);
    def.input(fmt::format("T({}) tensors{}", fmt::join(sizes, ","), item), {}, item);
  }
  sizes[axis] = fmt::format("{}", fmt::join(numbered("N", count), "+"));
  Words ranges;
  for (std::size_t at = 0; at < rank; ++at) ranges.push_back(fmt::format("{} in 0:{}", indices[at], sizes[at]));
  def.result("y");
  return def.finish(fmt::format("\n  y({}) = {}\n    where {}", fmt::join(indices, ","),
                                piece_at(indices, axis, 0, count, ""), fmt::join(ranges, ", ")));
}

// Unlike `max`, this has the gradient 0 at 0.
Formula relu(DefWriter& def) { return pointwise(def, "x($I) <= 0 ? T(0) : x($I)"); }

Formula gelu(DefWriter& def) {
  def.require_floats("x");
  if (*def["approximate"].setting.word() == "tanh")
    return pointwise(def, "x($I) * sigmoid(1.5957691216057308 * x($I) * (1 + 0.044715 * x($I) * x($I)))");
  return pointwise(def, "0.5 * x($I) * (1 + erf(x($I) * 0.7071067811865476))");
}

Formula silu(DefWriter& def) {
  def.require_floats("x");
  return pointwise(def, "x($I) * sigmoid(x($I))");
}

Formula swiglu(DefWriter& def) {
  def.require_floats("gate");
  def.let_leading(def.shape("gate").size());
  def.input("T($D) gate");
  def.input("T($D) up");
  def.result("y");
  return def.finish("\n  y($I) = gate($I) * sigmoid(gate($I)) * up($I)");
}

}  // namespace ricci::formulas
