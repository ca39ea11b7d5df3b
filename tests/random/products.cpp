#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <span>

#include "random/dice.h"
#include "random/programs.h"

namespace ricci::random_tests {
namespace {

/// One letter for each index. Its size has that letter's capital for a name.
using Axes = std::string;

class Products {
 public:
  Products(std::uint64_t seed, const Limits& limits) : dice_(seed, 0), seed_(seed), limits_(limits) {}

  RandomProgram run() {
    type_ = dice_.one_in(10) ? DType::float32 : dice_.pick({DType::float16, DType::bfloat16});
    is_odd_ = dice_.one_in(4);
    batch_ = dice_.pick<Axes>({"", "", "", "b", "b", "bh"});
    for (const char axis : Axes("bhg")) sizes_[axis] = dice_.pick({1, 2, 2, 3});
    for (const char axis : Axes("mn")) choose_size(axis, {8, 16, 24, 40, 64, 64, 72, 128, 128, 136, 200});
    for (const char axis : Axes("kj")) choose_size(axis, {8, 16, 32, 48, 64, 80, 128, 136, 192, 200, 264});
    // The interpreter is slow, so each batch axis shortens another.
    const std::vector<char> axes = dice_.shuffled<char>({'m', 'n', 'k', 'j'});
    for (const char axis : std::span(axes).first(batch_.size()))
      sizes_[axis] = std::min(sizes_[axis], dice_.pick({16, 32}));
    switch (dice_.below(8)) {
      case 0:
      case 1: finish(batch_ + "mn", product("T", batch_ + "m", batch_ + "n", dice_.one_in(4) ? "gk" : "k")); break;
      case 2: gated(); break;
      case 3: window(); break;
      case 4:
      case 5: chain(); break;
      default: attention(); break;
    }
    program_.source = fmt::format("def random({}) -> (Y) {{\n{}}}\n", fmt::join(parameters_, ", "), body_);
    program_.has_16_bit_floats = type_ != DType::float32;
    return program_;
  }

 private:
  void choose_size(char axis, std::initializer_list<int> sizes) {
    const int size = dice_.pick(sizes) + (is_odd_ ? dice_.pick({0, 0, -7, -2, -1, 1, 4}) : 0);
    sizes_[axis] = std::clamp(size, 1, limits_.size * 4);
  }

  static std::string at(std::string_view tensor, const Axes& axes) {
    return fmt::format("{}({})", tensor, fmt::join(axes, ","));
  }

  std::string declare(const Axes& axes) {
    std::vector<std::int64_t> shape;
    Axes names;
    for (const char axis : axes) {
      shape.push_back(sizes_.at(axis));
      names += static_cast<char>(std::toupper(axis));
    }
    const std::string name = fmt::format("X{}", parameters_.size());
    parameters_.push_back(at(name_of(type_), names) + " " + name);
    program_.inputs.push_back(HostTensor::random(shape, type_, mix(seed_, parameters_.size())));
    return name;
  }

  /// A new input, with its axes in any order.
  std::string input(Axes axes) {
    if (axes.size() > 1 && dice_.one_in(3)) std::swap(axes.back(), axes[axes.size() - 2]);
    if (dice_.one_in(8)) std::swap(axes.front(), axes[dice_.below(axes.size())]);
    return at(declare(axes), axes);
  }

  std::string activated(const std::string& value) {
    const char* const pattern = dice_.pick({"{}", "fmax({}, 0)", "tanh({})", "sigmoid({})", "({} * 0.5 + 1)"});
    return fmt::format(fmt::runtime(limits_.depth > 0 ? pattern : "{}"), value);
  }

  std::string operand(const Axes& axes) {
    std::string read = input(axes);
    const int kind = dice_.below(12);
    if (limits_.depth < 2 || kind > 2) return read;
    if (kind == 0) return activated(read);
    return fmt::format("({} {} {})", read, kind == 1 ? '*' : '+', input({axes[dice_.below(axes.size())]}));
  }

  std::string write(std::string_view tensor, const Axes& axes, std::string_view assignment, const std::string& value) {
    body_ += fmt::format("  {} {} {}\n", at(tensor, axes), assignment, value);
    return at(tensor, axes);
  }

  std::string times(const std::string& left, const std::string& right) {
    return dice_.one_in(3) ? right + " * " + left : left + " * " + right;
  }

  /// The right operand may be shared by the batches.
  std::string product(std::string_view tensor, const Axes& rows, const Axes& columns, const Axes& depth) {
    const std::string left = operand(rows + depth);
    const std::string right = operand(columns.substr(dice_.one_in(3) ? columns.size() - 1 : 0) + depth);
    return write(tensor, rows + columns.back(), "+=!", times(left, right));
  }

  /// Work on the sums, whose last two axes are a matrix's. Scaling keeps an operand's rounding small beside it.
  void finish(Axes axes, std::string value) {
    value = fmt::format("({} * 0.25)", value);
    if (dice_.one_in(3)) value = fmt::format("({} + {})", value, input({axes[axes.size() - 1 - dice_.below(2)]}));
    if (dice_.one_in(4)) std::swap(axes.back(), axes[axes.size() - 2]);
    const Axes kept = axes.substr(0, axes.size() - 1);
    const int kind = dice_.below(9);
    if (limits_.statements < 3 || kind > 3) {
      write("Y", axes, "=", activated(value));
    } else if (kind < 2) {
      write("Y", kept, kind == 0 ? "max=!" : "+=!", kind == 0 ? value : value + " * " + value);
    } else {
      const std::string top = write("Top", kept, "max=!", value);
      const std::string weight = fmt::format("exp({} - {})", value, top);
      const std::string total = write("Total", kept, "+=!", weight);
      if (kind == 2) write("Y", kept, "=", fmt::format("log({}) + {}", total, top));
      if (kind == 3) write("Y", axes, "=", weight + " / " + total);
    }
  }

  void gated() {
    const std::string left = operand(batch_ + "mk");
    const std::string gate = write("Gate", batch_ + "mn", "+=!", times(left, operand("nk")));
    const std::string up = dice_.one_in(2) ? write("Up", batch_ + "mn", "+=!", times(left, operand("nk")))
                                           : product("Up", batch_ + "m", batch_ + "n", "j");
    finish(batch_ + "mn", fmt::format("({} * {})", activated(gate), up));
  }

  void window() {
    choose_size('k', {4, 8, 16, 32, 64});
    choose_size('m', {8, 16, 24, 64});
    sizes_['n'] = std::min(sizes_['n'], 72);
    sizes_['r'] = dice_.pick({1, 2, 3});
    const bool is_plane = dice_.one_in(2);
    sizes_['h'] = 3;
    const int stride = dice_.pick({1, 1, 1, 2});
    const std::string pixel = fmt::format("pad({}(b,{}{} * m + r - 1,k), {})", declare(is_plane ? "bhmk" : "bmk"),
                                          is_plane ? "h + g - 1," : "", stride, dice_.pick({0, 0, 0, 1}));
    const std::string weight = input(is_plane ? "ngrk" : "nrk");
    const Axes axes = is_plane ? "bhmn" : "bmn";
    const std::string ranges =
        fmt::format(" where m in 0:(M + {0} - 1) / {0}{1}", stride, is_plane ? ", h in 0:H" : "");
    const std::string sums = write("T", axes, "+=!", times(pixel, weight) + ranges);
    write("Y", axes, "=", activated(sums));
  }

  void chain() {
    const std::string hidden = activated(product("Hidden", batch_ + "m", batch_ + "j", "k") + " * 0.25");
    const std::string right = operand((dice_.one_in(2) ? batch_ : "") + "nj");
    finish(batch_ + "mn", write("T", batch_ + "mn", "+=!", times(hidden, right)));
  }

  void attention() {
    choose_size('n', {8, 16, 32, 64, 64, 80});
    choose_size('k', {16, 32, 32, 64});
    const Axes rows = batch_ + "m";
    std::string score = product("Dot", rows, batch_ + "j", "k") + " * 0.25";
    if (dice_.one_in(3)) score += " + " + input(dice_.pick<Axes>({"mj", "j", batch_ + "mj"}));
    if (dice_.one_in(2)) {
      score = fmt::format("{} ? {} : -inf",
                          dice_.pick({"j <= m", "j <= m + 5", "j <= m && (j > m - 20 || j == 0)", "j < 11"}), score);
    }
    score = write("Score", rows + "j", "=", score);
    const std::string top = write("Top", rows, "max=!", score);
    const std::string weight = write("P", rows + "j", "=", fmt::format("exp({} - {})", score, top));
    const std::string total = write("Total", rows, "+=!", weight);
    const std::string value = operand(batch_ + "jn");
    if (dice_.one_in(2)) {
      write("Y", rows + "n", "+=!", times(weight + " / " + total, value));
    } else {
      write("Y", rows + "n", "=", write("Mixed", rows + "n", "+=!", times(weight, value)) + " / " + total);
    }
  }

  Dice dice_;
  std::uint64_t seed_;
  Limits limits_;
  DType type_ = DType::bfloat16;
  bool is_odd_ = false;
  Axes batch_;
  std::map<char, int> sizes_;
  std::vector<std::string> parameters_;
  std::string body_;
  RandomProgram program_;
};

}  // namespace

RandomProgram random_products(std::uint64_t seed, const Limits& limits) { return Products(seed, limits).run(); }

}  // namespace ricci::random_tests
