#pragma once
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "dispatch/formula.h"

namespace ricci {

using Words = std::vector<std::string>;

/// As in i0, i1, i2.
[[nodiscard]] Words numbered(std::string_view stem, std::size_t count);
[[nodiscard]] Words operator+(Words left, const Words& right);
[[nodiscard]] Words without(Words words, std::size_t position);

/// The sizes and subscripts of a tensor.
struct Subscripted {
  Words sizes;
  Words subscripts;
};

/// The axes along which several shapes broadcast against each other: sizes D0, D1... and indices i0, i1...
class Broadcast {
 public:
  explicit Broadcast(const std::vector<std::vector<std::int64_t>>& shapes);

  [[nodiscard]] Subscripted of(const std::vector<std::int64_t>& shape) const;
  [[nodiscard]] const std::vector<std::int64_t>& shape() const { return shape_; }

 private:
  std::vector<std::int64_t> shape_;
};

/// Writes the def for one call of a standard operator. Its inputs are named after the operands, with a number for
/// an item of a list, and with a capital where the language reserves the name.
///
/// In its text, `$name` stands for what `let` gave that name. A list of words is joined by commas, and an empty one
/// takes a neighbouring comma with it. `$real` is the type that the first tensor's arithmetic is carried in.
class DefWriter {
 public:
  DefWriter(std::string_view name, const CallLayout& layout);

  [[nodiscard]] const OperandLayout& operator[](std::string_view operand) const { return layout_[operand]; }
  [[nodiscard]] bool has(std::string_view operand) const { return layout_[operand].is_given(); }

  /// The operand's shape. Throws if it has fewer axes than `least`.
  [[nodiscard]] const std::vector<std::int64_t>& shape(std::string_view operand, std::size_t least = 0) const;
  /// The position of the axis that the operand `dim` names.
  [[nodiscard]] std::size_t axis(std::size_t rank) const;
  void require_floats(std::string_view operand) const;
  void require_integers(std::string_view operand) const;
  [[noreturn]] void refuse(std::string_view problem) const;

  void let(const std::string& name, const std::string& text) { texts_[name] = expanded(text); }
  void let(const std::string& name, const Words& words);
  /// Lets `$I` and `$D` stand for this many indices and sizes.
  void let_leading(std::size_t count);

  /// Declares an input, as in "T($D,C) x", unless the call leaves it out.
  void input(std::string_view declaration, std::optional<AxisSplit> split = {}, std::size_t item = 0);
  /// Declares the next output, or an operand that is updated.
  void result(std::string_view declaration, std::optional<AxisSplit> split = {});

  /// The formula with these statements. Equal texts share one function.
  [[nodiscard]] Formula finish(std::string_view statements) const;

 private:
  [[nodiscard]] std::string expanded(std::string_view text) const;
  [[nodiscard]] std::size_t position_of(std::string_view declaration) const;

  std::string name_;
  const CallLayout& layout_;
  std::map<std::string, std::string, std::less<>> texts_;
  Words input_texts_;
  Words result_texts_;
  std::vector<Feed> inputs_;
  std::vector<Feed> results_;
};

}  // namespace ricci
