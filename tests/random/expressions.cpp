#include "random/expressions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

namespace ricci::random_tests {
namespace {

Formula applied(std::string_view pattern, Formula operand, double bound) {
  operand.text = fmt::format(fmt::runtime(pattern), operand.text);
  operand.bound = bound;
  return operand;
}

}  // namespace

std::string size_name(char axis) { return {static_cast<char>(axis - 'a' + 'A')}; }

std::vector<std::string> size_names(const Axes& axes) {
  std::vector<std::string> names;
  for (const char axis : axes) names.push_back(size_name(axis));
  return names;
}

std::string subscripted(const std::string& name, const Axes& axes) {
  return fmt::format("{}({})", name, fmt::join(axes, ","));
}

Expressions::Expressions(std::uint64_t seed, int largest_size)
    : dice(seed, 0),
      real_type_(dice.pick({DType::float32, DType::float32, DType::float32, DType::float32, DType::float64,
                            DType::float16, DType::bfloat16})) {
  program.has_16_bit_floats = is_16_bit_float(real_type_);
  constexpr double most_points = 40'000;
  do {
    for (int& size : sizes_) size = dice.awkward_size();
  } while (points("ijkl") > most_points);
  for (int& size : sizes_) size = std::min(size, largest_size);
}

double Expressions::points(const Axes& axes) const {
  return std::ranges::fold_left(axes, 1.0,
                                [&](double so_far, char axis) { return so_far * std::max(size_of(axis), 1); });
}

std::vector<std::int64_t> Expressions::shape_of(const Axes& axes) const {
  std::vector<std::int64_t> shape;
  for (const char axis : axes) shape.push_back(size_of(axis));
  return shape;
}

Axes Expressions::some_of(const Axes& axes, int least) {
  std::vector<char> letters(std::from_range, axes);
  if (dice.one_in(3)) letters = dice.shuffled(letters);
  for (int drops = dice.below(3); drops > 0 && std::ssize(letters) > least; --drops) {
    letters.erase(letters.begin() + dice.below(letters.size()));
  }
  return {std::from_range, letters};
}

std::string Expressions::add_input(const std::vector<std::string>& dimensions, HostTensor values) {
  std::string name = fmt::format("X{}", program.inputs.size());
  declarations_.push_back(fmt::format("{}({}) {}", name_of(values.dtype()), fmt::join(dimensions, ","), name));
  bound_sizes_ += fmt::to_string(fmt::join(dimensions, ""));
  program.inputs.push_back(std::move(values));
  return name;
}

Formula Expressions::add_data(const std::vector<std::string>& dimensions, const std::vector<std::int64_t>& shape) {
  const bool real = !dice.one_in(6);
  const bool exact = !real || dice.one_in(2);
  const DType type =
      real ? real_type_
           : dice.pick({DType::int32, DType::int64, DType::int8, DType::uint8, DType::int16, DType::boolean});
  const double low = real || is_signed_integer(type) ? -3 : 0;
  HostTensor values = HostTensor::random(shape, type, dice.engine(), exact ? low : -1, exact ? 4 : 1);
  for (size_t at = 0; exact && at < values.size(); ++at) values.set(at, std::floor(values[at]));
  return {add_input(dimensions, values), real, exact, exact ? 4.0 : 1.0};
}

Known Expressions::new_tensor(const Axes& axes) {
  return tensors.emplace_back(add_data(size_names(axes), shape_of(axes)), axes);
}

std::string Expressions::signature() {
  for (const char axis : Axes("ijkl")) {
    if (!bound_sizes_.contains(size_name(axis))) new_tensor({axis});
  }
  return fmt::to_string(fmt::join(declarations_, ", "));
}

std::string Expressions::positions(const Axes& axes, int extent, bool stray) {
  const DType type = dice.pick({DType::int32, DType::int64});
  const int spill = stray ? 1 : 0;
  return subscripted(
      add_input(size_names(axes), HostTensor::random(shape_of(axes), type, dice.engine(), -spill, extent + spill)),
      axes);
}

std::string Expressions::permutation(char axis) {
  std::vector<double> values(size_of(axis));
  std::ranges::iota(values, 0);
  const HostTensor tensor({size_of(axis)}, Dice(dice.engine(), 0).shuffled(values), DType::int32);
  return subscripted(add_input({size_name(axis)}, tensor), {axis});
}

std::string Expressions::subscript(char dimension, const Axes& axes, bool& padded) {
  const bool own = axes.contains(dimension);
  const std::string size = size_name(dimension);
  const std::string other = axes.empty() ? "1" : std::string{axes[dice.below(axes.size())]};
  std::string index = own ? std::string{dimension} : other;
  const int shift = dice.pick({-2, -1, -1, 1, 1, 3});
  const int form = dice.below(own ? 30 : 5);
  padded = padded || (size_of(dimension) == 0 && (!own || form < 5));
  switch (form) {
    case 0: return fmt::format("({} + {}) % {}", index, other, size);
    case 1: return fmt::format("clamp({} + {}, 0, {} - 1)", index, shift, size);
    case 2: {
      const bool stray = dice.one_in(6);
      padded = padded || (stray && dice.one_in(2));
      return positions(some_of(axes), size_of(dimension), stray);
    }
    case 3:
    case 4: padded = true; return fmt::format("{} * {} + {}", form - 2, index, shift);
    case 5:
    case 6: padded = true; return fmt::format("{} + {}", index, shift);
    case 7: return fmt::format("{} - 1 - {}", size, index);
    case 8: return fmt::format("{} / {}", index, std::abs(shift) + 1);
    default: return index;
  }
}

Formula Expressions::read(const Known& tensor, const Axes& axes) {
  bool padded = false;
  std::vector<std::string> subscripts;
  for (const char dimension : tensor.axes) subscripts.push_back(subscript(dimension, axes, padded));
  Formula formula = tensor.formula;
  formula.text = fmt::format("{}({})", formula.text, fmt::join(subscripts, ", "));
  if (padded) formula = applied(dice.one_in(2) ? "pad({}, 0)" : "pad({}, 1)", formula, formula.bound + 1);
  return formula.real ? formula : applied(dice.one_in(5) ? "int64({})" : "int32({})", formula, formula.bound);
}

Formula Expressions::spanning(const Axes& axes) {
  const auto fits = [&](const Known& known) { return std::ranges::is_permutation(known.axes, axes); };
  const auto found = std::ranges::find_if(std::views::reverse(tensors), fits);
  return read(found != tensors.rend() && !dice.one_in(4) ? Known(*found) : new_tensor(axes), axes);
}

Formula Expressions::window(char position, char tap, const Axes& others) {
  const int stride = dice.pick({1, 1, 2, 3});
  const int dilation = dice.pick({1, 1, 2});
  std::vector<std::string> dimensions = size_names(others);
  std::vector<std::int64_t> shape = shape_of(others);
  std::vector<std::string> subscripts;
  for (const char axis : others) subscripts.push_back({axis});
  const int place = dice.below(others.size() + 1);
  dimensions.insert(dimensions.begin() + place, fmt::format("W{}", program.inputs.size()));
  shape.insert(shape.begin() + place,
               std::max(stride * (size_of(position) - 1) + dilation * (size_of(tap) - 1) + 1, 0));
  subscripts.insert(subscripts.begin() + place, fmt::format("{} * {} + {} * {}", stride, position, dilation, tap));
  Formula formula = add_data(dimensions, shape);
  formula.text = fmt::format("{}({})", formula.text, fmt::join(subscripts, ", "));
  return as_real(formula);
}

Formula Expressions::leaf(const Axes& axes) {
  const int form = dice.below(14);
  if (form == 0) return {dice.pick({"1", "2", "3", "-1"}), false};
  if (form == 1 && !axes.empty()) {
    const char axis = axes[dice.below(axes.size())];
    return {dice.one_in(4) ? size_name(axis) : std::string{axis}, false, true, size_of(axis) + 1.0};
  }
  if (form < 6 || tensors.empty()) return read(new_tensor(some_of(axes)), axes);
  return read(form < 10 ? Known(tensors.back()) : dice.pick(tensors), axes);
}

Formula Expressions::as_real(Formula formula) const {
  if (formula.real) return formula;
  formula.real = true;
  return applied(real_type_ == DType::float64 ? "double({})" : "float({})", formula, formula.bound);
}

Formula Expressions::tamed(Formula formula, double bound) const {
  if (formula.real && formula.bound > (program.has_16_bit_floats ? 256 : 1 << 20)) formula.exact = false;
  if (formula.bound <= bound) return formula;
  if (!formula.real) return applied("({} % 7)", formula, 7);
  if (formula.exact) return applied("clamp({}, -7, 7)", formula, 7);
  const double scale = std::exp2(std::ceil(std::log2(std::sqrt(formula.bound))));
  return applied(fmt::format("clamp({{}} / {}, -7, 7)", scale), formula, 7);
}

Formula Expressions::smooth(const Formula& operand) {
  Formula formula = applied(dice.pick({"exp({} / 4)",
                                       "exp(-abs({}))",
                                       "log(1 + abs({}))",
                                       "tanh({})",
                                       "sigmoid({})",
                                       "sqrt(1 + abs({}))",
                                       "rsqrt(1 + abs({}))",
                                       "erf({})",
                                       "sin({})",
                                       "cos({})",
                                       "(1 / (1 + abs({})))",
                                       "({} * 0.3)",
                                       "atan({})",
                                       "pow(1 + abs({}), 0.7)",
                                       "exp2({} / 4)",
                                       "hypot({}, 1)",
                                       "log1p(abs({}))",
                                       "pow({} / 4, 3)",
                                       "pow(1 + abs({}), -1.5)",
                                       "asinh({})"}),
                            tamed(as_real(operand), 8), 8);
  formula.exact = false;
  return formula;
}

Formula Expressions::rough(const Axes& axes, int depth) {
  const Formula operand = exact(axes, depth);
  if (operand.real) {
    const char* pattern = dice.pick({"floor({} / 2)", "fmod({}, 3)", "round({} / 4)", "float(half({}))", "int32({})"});
    Formula formula = applied(pattern, operand, operand.bound + 1);
    formula.real = !formula.text.starts_with("int32");
    return formula;
  }
  const Formula divisor = tamed(exact(axes, 0), 100);
  const std::string_view symbol = dice.pick({"/", "%"});
  return {fmt::format("({} {} int32({}))", operand.text, symbol, divisor.text), false, true,
          operand.bound + divisor.bound};
}

Formula Expressions::binary(const Formula& left, const Formula& right) {
  const std::string_view pattern =
      dice.pick({"({} + {})", "({} + {})", "({} - {})", "({} * {})", "({} * {})", "min({}, {})", "max({}, {})"});
  const double bound = pattern == "({} * {})" ? left.bound * right.bound : left.bound + right.bound;
  return {fmt::format(fmt::runtime(pattern), left.text, right.text), left.real || right.real, left.exact && right.exact,
          bound};
}

Formula Expressions::exact(const Axes& axes, int depth) {
  for (;;) {
    // An attempt that is dropped leaves its inputs unused.
    const Formula formula = any(axes, depth);
    if (formula.exact) return formula;
    depth = std::max(depth - 1, 0);
  }
}

std::string Expressions::condition(const Axes& axes, int depth) {
  if (depth > 0 && dice.one_in(4)) {
    const std::string left = condition(axes, depth - 1);
    const std::string right = condition(axes, depth - 1);
    return fmt::format(fmt::runtime(dice.pick({"({} && {})", "({} || {})", "(!{} && {})"})), left, right);
  }
  const std::string_view symbol = dice.pick({"<", "<=", ">", ">=", "==", "!="});
  const Axes two = some_of(axes, 2);
  if (two.size() >= 2 && dice.one_in(2)) return fmt::format("({} {} {})", two[0], symbol, two[1]);
  const Formula left = exact(axes, depth);
  return fmt::format("({} {} {})", left.text, symbol, exact(axes, 0).text);
}

Formula Expressions::any(const Axes& axes, int depth) {
  const int form = depth == 0 ? 0 : dice.below(12);
  constexpr double largest = 1000;
  if (form < 2) return tamed(leaf(axes), largest);
  if (form == 2) return rough(axes, depth - 1);
  const Formula left = any(axes, depth - 1);
  if (form < 5) return smooth(left);
  if (form == 5) return applied(dice.pick({"(-{})", "abs({})", "max({}, 0)"}), left, left.bound);
  const Formula right = any(axes, dice.below(depth));
  if (form > 6) return tamed(binary(left, right), largest);
  return {fmt::format("({} ? {} : {})", condition(axes, depth - 1), left.text, right.text), left.real || right.real,
          left.exact && right.exact, std::max(left.bound, right.bound)};
}

}  // namespace ricci::random_tests
