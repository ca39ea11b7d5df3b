#pragma once
#include <array>
#include <string>
#include <vector>

#include "random/dice.h"
#include "random/programs.h"

namespace ricci::random_tests {

/// Letters from "ijkl". The index `i` runs over the size `I`.
using Axes = std::string;

struct Formula {
  std::string text;
  bool real = true;
  bool exact = true;  ///< A whole number, whatever the order of evaluation.
  double bound = 4;   ///< On its size.
};

struct Known {
  Formula formula;  ///< Its text is the tensor's name.
  Axes axes;
};

/// Random expressions, and the inputs that they read.
class Expressions {
 public:
  explicit Expressions(std::uint64_t seed, int largest_size);

  [[nodiscard]] Formula any(const Axes& axes, int depth);
  [[nodiscard]] Formula real(const Axes& axes, int depth) { return as_real(any(axes, depth)); }
  [[nodiscard]] Formula exact(const Axes& axes, int depth);
  [[nodiscard]] std::string condition(const Axes& axes, int depth);
  /// A read along all of these axes.
  [[nodiscard]] Formula spanning(const Axes& axes);
  /// A read of a new input whose first subscript slides: `X(2 * i + k, j)`.
  [[nodiscard]] Formula window(char position, char tap, const Axes& others);
  /// A read of a new integer input, whose values lie within `0:extent` unless they may `stray`.
  [[nodiscard]] std::string positions(const Axes& axes, int extent, bool stray);
  [[nodiscard]] std::string permutation(char axis);

  [[nodiscard]] Formula as_real(Formula formula) const;
  /// Brings a value within `bound`, and an exact one no further than floats hold whole numbers.
  [[nodiscard]] Formula tamed(Formula formula, double bound) const;

  [[nodiscard]] Axes some_of(const Axes& axes, int least = 0);
  [[nodiscard]] int size_of(char axis) const { return sizes_.at(axis - 'i'); }
  [[nodiscard]] double points(const Axes& axes) const;
  /// The inputs, with one more for each size that none of them binds.
  [[nodiscard]] std::string signature();

  Dice dice;
  RandomProgram program;
  std::vector<Known> tensors;

 private:
  std::string add_input(const std::vector<std::string>& dimensions, HostTensor values);
  Formula add_data(const std::vector<std::string>& dimensions, const std::vector<std::int64_t>& shape);
  Known new_tensor(const Axes& axes);
  [[nodiscard]] std::vector<std::int64_t> shape_of(const Axes& axes) const;
  Formula leaf(const Axes& axes);
  Formula read(const Known& tensor, const Axes& axes);
  std::string subscript(char dimension, const Axes& axes, bool& padded);
  Formula smooth(const Formula& operand);
  Formula rough(const Axes& axes, int depth);
  Formula binary(const Formula& left, const Formula& right);

  std::array<int, 4> sizes_{};
  DType real_type_;
  std::vector<std::string> declarations_;
  std::string bound_sizes_;
};

[[nodiscard]] std::string size_name(char axis);
[[nodiscard]] std::vector<std::string> size_names(const Axes& axes);
/// As in `T(i,j)`.
[[nodiscard]] std::string subscripted(const std::string& name, const Axes& axes);

}  // namespace ricci::random_tests
