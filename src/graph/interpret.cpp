#include "graph/interpret.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "base/error.h"
#include "graph/edit.h"
#include "graph/sizes.h"
#include "ricci/value.h"

namespace ricci {
namespace {

using std::int64_t;

/// A tensor's elements, in an argument or in `owned`.
struct Memory {
  DType dtype;
  std::vector<int64_t> shape = {};
  std::vector<int64_t> strides = {};  // In bytes.
  std::byte* data = nullptr;
  std::vector<std::byte> owned = {};
};

Memory memory_of(const DLTensor& tensor, const Argument& argument, const Sizes& sizes) {
  const auto dtype = from_dlpack(tensor.dtype);
  const std::vector<int64_t> shape(tensor.shape, tensor.shape + tensor.ndim);
  if (!dtype || !std::ranges::equal(shape, argument.shape, {}, {}, [&](const Index& size) { return sizes(size); })) {
    fail("{} does not have the type and shape for which the graph was built", argument.name);
  }
  Memory memory{*dtype, shape, {}, static_cast<std::byte*>(tensor.data) + tensor.byte_offset};
  for (int axis = 0; axis < tensor.ndim; ++axis) memory.strides.push_back(stride_of(tensor, axis) * bytes_of(*dtype));
  return memory;
}

Memory allocate(DType dtype, std::vector<int64_t> shape) {
  Memory memory{dtype, std::move(shape)};
  memory.strides.resize(memory.shape.size());
  int64_t bytes = bytes_of(dtype);
  for (size_t axis = memory.shape.size(); axis-- > 0; bytes *= memory.shape[axis]) memory.strides[axis] = bytes;
  memory.owned.resize(bytes);
  memory.data = memory.owned.data();
  return memory;
}

/// Calls `action` with `point` set to each point of a box, the last axis varying fastest.
template <typename Action>
void for_each_point(std::span<int64_t> point, std::span<const int64_t> extents, const Action& action) {
  if (std::ranges::contains(extents, 0)) return;
  std::ranges::fill(point, 0);
  while (true) {
    action();
    size_t axis = point.size();
    while (axis > 0 && ++point[axis - 1] == extents[axis - 1]) point[--axis] = 0;
    if (axis == 0) return;
  }
}

std::byte* address_of(const Memory& memory, std::span<const int64_t> point) {
  std::byte* address = memory.data;
  for (size_t axis = 0; axis < point.size(); ++axis) address += point[axis] * memory.strides[axis];
  return address;
}

Scalar convert(Scalar value, DType type) {
  return value.type == type ? value : evaluate(Op::convert, type, {&value, 1});
}

/// Copies through `type`.
void copy(const Memory& from, const Memory& to, DType type) {
  std::vector<int64_t> point(to.shape.size());
  for_each_point(point, to.shape, [&] {
    store_scalar(address_of(to, point), to.dtype, convert(load_scalar(address_of(from, point), from.dtype), type));
  });
}

/// Indices as straight-line code. The first slots hold the axes.
class IndexCode {
 public:
  IndexCode(const Stage& stage, const Sizes& sizes) : sizes_(sizes) {
    for (const auto* axes : {&stage.axes, &stage.reduce_axes}) {
      for (const Index& axis : *axes) atoms_.emplace(axis.atom()->hash, new_slot());
    }
  }

  size_t compile(const Index& index) {
    Step step{.offset = index.offset()};
    for (const auto& [coefficient, atom] : index.terms()) step.terms.emplace_back(coefficient, compile(atom));
    if (index.atom() != nullptr) return step.terms[0].second;
    step.result = new_slot();
    return steps_.emplace_back(std::move(step)).result;
  }

  void run() {
    for (const Step& step : steps_) {
      auto sum = static_cast<std::uint64_t>(step.offset);
      for (const auto& [coefficient, slot] : step.terms) sum += static_cast<std::uint64_t>(coefficient) * slots_[slot];
      slots_[step.result] = step.compound ? ricci::evaluate(*step.compound, slots_[step.left], slots_[step.right])
                                          : static_cast<int64_t>(sum);
    }
  }

  [[nodiscard]] std::span<int64_t> slots() { return slots_; }

 private:
  struct Step {
    size_t result = 0;
    int64_t offset = 0;
    std::vector<std::pair<int64_t, size_t>> terms = {};
    std::optional<Atom::Kind> compound = {};
    size_t left = 0;
    size_t right = 0;
  };

  size_t new_slot(int64_t value = 0) {
    slots_.push_back(value);
    return slots_.size() - 1;
  }

  size_t compile(const std::shared_ptr<const Atom>& atom) {
    if (const auto found = atoms_.find(atom->hash); found != atoms_.end()) return found->second;
    if (atom->is_leaf()) return atoms_[atom->hash] = new_slot(sizes_(Index::sum({{1, atom}})));
    const Step step{new_slot(), 0, {}, atom->kind, compile(atom->left), compile(atom->right)};
    return atoms_[atom->hash] = steps_.emplace_back(step).result;
  }

  const Sizes& sizes_;
  std::vector<int64_t> slots_;
  std::vector<Step> steps_;
  std::unordered_map<std::uint64_t, size_t> atoms_;
};

/// A subscript that was out of range.
struct Fault {
  TensorId tensor = -1;
  int axis = 0;
  int64_t position = 0;

  explicit operator bool() const { return tensor >= 0; }
};

class Interpreter {
 public:
  Interpreter(const Graph& graph, std::span<const DLTensor> arguments, Arithmetic arithmetic)
      : graph_(graph),
        arguments_(arguments),
        arithmetic_(arithmetic),
        sizes_(graph.symbols, graph.assumptions, arguments) {}

  void run() {
    for (const Tensor& tensor : graph_.tensors) {
      if (tensor.stage) {
        compute(tensor);
      } else {
        memories_.push_back(argument(tensor.argument));
      }
    }
    for (int at = 0; const Argument& result : graph_.arguments) {
      if (result.result) copy(memories_[*result.result], argument(at), carrier(result.dtype));
      ++at;
    }
    if (!fault_) return;
    const Tensor& tensor = graph_[fault_.tensor];
    fail("subscript {} is out of range for dimension {} of {}, whose size is {}", fault_.position, fault_.axis,
         tensor.label.empty() ? tensor.name : tensor.label, memories_[fault_.tensor].shape[fault_.axis]);
  }

 private:
  /// One subexpression. Both arms of a `select` are worked out, so a fault travels with the value that it spoils.
  struct Step {
    const ExprNode* node;
    DType type;
    std::vector<size_t> operands = {};
    size_t slot = 0;
    Scalar value = {};
    Fault fault = {};
  };

  [[nodiscard]] Memory argument(int at) const { return memory_of(arguments_[at], graph_.arguments[at], sizes_); }

  [[nodiscard]] DType carrier(DType type) const {
    return arithmetic_ == Arithmetic::in_double && is_float(type) ? DType::float64 : computed(type);
  }

  [[nodiscard]] std::vector<int64_t> values_of(std::span<const Index> indices) const {
    std::vector<int64_t> values;
    for (const Index& index : indices) values.push_back(sizes_(index));
    return values;
  }

  /// Fills `steps_`, and returns the positions of the roots.
  std::vector<size_t> compile(std::span<const Expr> roots, IndexCode& code) {
    steps_.clear();
    std::unordered_map<std::uint64_t, size_t> positions;
    std::vector<size_t> results;
    for (const Expr& root : roots) {
      visit(root, [&](const Expr& expr) {
        if (!positions.try_emplace(expr->hash, steps_.size()).second) return;
        Step& step = steps_.emplace_back(Step{&*expr, carrier(expr->type)});
        for (const Expr& operand : expr->operands) step.operands.push_back(positions.at(operand->hash));
        if (expr->is_index()) step.slot = code.compile(expr->index);
        if (expr->is_constant()) step.value = convert(expr->value, step.type);
      });
      results.push_back(positions.at(root->hash));
    }
    return results;
  }

  /// Null, with `fault` set, if the element is outside the tensor.
  std::byte* locate(TensorId id, std::span<const size_t> subscripts, Fault& fault) const {
    const Memory& memory = memories_[id];
    int64_t offset = 0;
    for (int axis = 0; axis < std::ssize(memory.shape); ++axis) {
      const int64_t position = steps_[subscripts[axis]].value.as_integer();
      if (position < 0 || position >= memory.shape[axis]) {
        fault = {id, axis, position};
        return nullptr;
      }
      offset += position * memory.strides[axis];
    }
    return memory.data + offset;
  }

  void read(Step& step) const {
    const ExprNode& node = *step.node;
    Fault outside;
    const std::byte* address = locate(node.tensor, step.operands, outside);
    if (!outside) {
      step.value = convert(load_scalar(address, memories_[node.tensor].dtype), step.type);
    } else if (node.outside == Outside::padded) {
      step.value = steps_[step.operands.back()].value;
      step.fault = steps_[step.operands.back()].fault;
    } else if (node.outside == Outside::checked) {
      step.value = Scalar::real(is_float(step.type) ? std::numeric_limits<double>::quiet_NaN() : 0, step.type);
      step.fault = outside;
    } else {
      fail("internal error: an unchecked read of {} at {} is out of range", graph_[node.tensor].name, outside.position);
    }
    for (size_t axis = 0; axis < node.subscripts().size(); ++axis) inherit(step.fault, step.operands[axis]);
  }

  void apply(Step& step) const {
    std::array<Scalar, 4> values;
    for (size_t at = 0; at < step.operands.size(); ++at) {
      values[at] = steps_[step.operands[at]].value;
      const bool is_dropped = step.node->op == Op::select && at == (values[0].bits != 0 ? 2UZ : 1UZ);
      if (!is_dropped) inherit(step.fault, step.operands[at]);
    }
    step.value = evaluate(step.node->op, step.type, std::span(values).first(step.operands.size()));
  }

  void inherit(Fault& fault, size_t step) const {
    if (steps_[step].fault) fault = steps_[step].fault;
  }

  void evaluate_point(IndexCode& code, std::span<const size_t> roots) {
    code.run();
    for (Step& step : steps_) {
      step.fault = {};
      if (step.node->is_index()) step.value = Scalar::integer(code.slots()[step.slot], step.type);
      if (step.node->is_read()) read(step);
      if (step.node->kind == ExprNode::Kind::apply) apply(step);
    }
    for (const size_t root : roots) {
      if (!fault_) inherit(fault_, root);
    }
  }

  static Scalar merged(Reducer reducer, Scalar old, Scalar value) {
    if (reducer == Reducer::none) return value;
    return evaluate(merge_op(reducer), old.type, std::array{old, convert(value, old.type)});
  }

  /// NaN is the extreme, and the first wins a tie.
  static bool beats(Reducer reducer, Scalar value, Scalar best) {
    if (std::isnan(best.as_real()) || std::isnan(value.as_real())) return !std::isnan(best.as_real());
    const auto order = reducer == Reducer::argmin ? std::array{value, best} : std::array{best, value};
    return evaluate(Op::less, DType::boolean, order).bits != 0;
  }

  void compute(const Tensor& tensor) {
    const Stage& stage = *tensor.stage;
    IndexCode code(stage, sizes_);
    const std::vector<size_t> roots = compile(expressions_of(stage), code);
    const Scalar& value = steps_[roots[0]].value;
    const DType type = carrier(tensor.dtype);
    const DType accumulator = is_float(stage.body->type) ? DType::float64 : stage.body->type;
    const std::span point = code.slots().first(stage.axes.size());
    const std::span inner_point = code.slots().subspan(stage.axes.size(), stage.reduce_axes.size());
    const std::vector<int64_t> extents = values_of(extents_of(stage.axes));
    const std::vector<int64_t> inner_extents = values_of(extents_of(stage.reduce_axes));
    const auto id = static_cast<TensorId>(memories_.size());
    Memory& memory = memories_.emplace_back(allocate(stage.scatter ? accumulator : type, values_of(tensor.shape)));

    if (stage.scatter) {
      copy(memories_[stage.scatter->initial], memory, type);
      for_each_point(point, extents, [&] {
        evaluate_point(code, roots);
        Fault outside;
        std::byte* address = locate(id, std::span(roots).subspan(1), outside);
        if (!outside)
          store_scalar(address, accumulator, merged(stage.reducer, load_scalar(address, accumulator), value));
        if (!fault_) fault_ = outside;
      });
      copy(memory, memory, type);
      return;
    }
    const bool finds = finds_index(stage.reducer);
    for_each_point(point, extents, [&] {
      Scalar state = identity_of(stage.reducer, accumulator);
      int64_t position = 0;
      for_each_point(inner_point, inner_extents, [&] {
        evaluate_point(code, roots);
        if (finds && beats(stage.reducer, convert(value, accumulator), state)) position = inner_point[0];
        state = merged(stage.reducer, state, value);
      });
      store_scalar(address_of(memory, point), type, finds ? Scalar::integer(position, type) : state);
    });
  }

  const Graph& graph_;
  std::span<const DLTensor> arguments_;
  Arithmetic arithmetic_;
  Sizes sizes_;
  std::vector<Memory> memories_;  // As the graph's tensors.
  std::vector<Step> steps_;       // Of the stage in hand.
  Fault fault_;                   // The first.
};

}  // namespace

void interpret(const Graph& graph, std::span<const DLTensor> arguments, Arithmetic arithmetic) {
  if (arguments.size() != graph.arguments.size()) {
    fail("{} has {} inputs and results but was given {}", graph.name, graph.arguments.size(), arguments.size());
  }
  Interpreter(graph, arguments, arithmetic).run();
}

}  // namespace ricci
