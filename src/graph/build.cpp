#include "graph/build.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "graph/binding/ranges.h"
#include "graph/binding/reads.h"
#include "graph/fold.h"

namespace ricci {
namespace {

Reducer reducer_of(Merge merge) {
  constexpr Reducer reducers[] = {Reducer::none, Reducer::sum,    Reducer::product, Reducer::min,
                                  Reducer::max,  Reducer::argmin, Reducer::argmax,  Reducer::none};
  return reducers[static_cast<size_t>(merge)];
}

/// Adds the stages of one statement.
class StatementBuilder {
 public:
  StatementBuilder(BoundDef& binding, size_t position, bool has_outputs)
      : binding_(binding),
        graph_(binding.graph),
        statement_(binding.def.statements[position]),
        target_(binding.def[statement_.target]),
        tensor_(binding.def.tensors[target_.id]),
        version_(binding.versions[target_.id]),
        stored_type_(binding.typing.tensors[target_.id].dtype),
        type_(binding.typing.statements[position].dtype),
        reducer_(reducer_of(statement_.merge)),
        keeps_old_(!statement_.resets && (!statement_.is_first || (has_outputs && tensor_.reads_old_contents))) {}

  void build() {
    indices_ = infer_ranges(binding_, statement_, known_box());
    std::vector<Index> values;
    for (const Axis& index : indices_) values.push_back(index.value());
    Translator translator(binding_, values);
    list_axes();
    if (statement_.is_first) start_tensor();
    const auto settled = [&](const Expr& expr) {
      return has_points_ ? settle_reads(binding_, translator, expr) : expr;
    };
    const Expr value = reduced(settled(translator.value(statement_.value, type_)));
    std::vector<Expr> positions = translator.subscripts(target_, version_.box);
    if (!std::ranges::any_of(axes_, is_empty)) {
      check_access(binding_, target_, positions, version_.box);
      for (Expr& position : positions) position = settle_reads(binding_, translator, position);
    }
    version_.id = statement_.scatters ? scatter(value, positions) : assign(value, positions);
  }

 private:
  static bool is_empty(const Index& axis) { return axis.extent() == 0; }

  [[nodiscard]] bool is_bound(NodeId dimension) const {
    const Node& node = binding_.def[dimension];
    if (node.kind == Node::Kind::size) return binding_.sizes[node.id].has_value();
    return std::ranges::all_of(node.operands, [&](NodeId operand) { return is_bound(operand); });
  }

  Index declared_extent(int axis) {
    const Index extent = Translator(binding_).size(tensor_.dimensions[axis]);
    if (binding_.at_most(0, extent)) return extent;
    SourceError(binding_.def[tensor_.dimensions[axis]].span, "dimension {} of {} is {}", axis, tensor_.name,
                binding_.typical(extent))
        .help("a size cannot be negative")
        .raise();
  }

  std::vector<std::optional<Range>> known_box() {
    if (!statement_.is_first) return {std::from_range, version_.box};
    std::vector<std::optional<Range>> box(tensor_.rank);
    for (int axis = 0; axis < std::ssize(tensor_.dimensions); ++axis) {
      if (is_bound(tensor_.dimensions[axis])) box[axis] = {0, declared_extent(axis)};
    }
    return box;
  }

  void list_axes() {
    for (size_t id = 0; id < indices_.size(); ++id) {
      if ((statement_.reduced_indices >> id & 1U) != 0) reduce_axes_.push_back(indices_[id].variable);
    }
    // Left to right, so that a statement that does not scatter has its target's dimensions.
    std::uint32_t listed = 0;
    for (const NodeId subscript : target_.operands) {
      for (size_t id = 0; id < indices_.size(); ++id) {
        if (((binding_.def[subscript].indices & ~listed) >> id & 1U) != 0) axes_.push_back(indices_[id].variable);
      }
      listed |= binding_.def[subscript].indices;
    }
    has_points_ = std::ranges::none_of(axes_, is_empty) && std::ranges::none_of(reduce_axes_, is_empty);
    std::vector<Index> extents = extents_of(axes_);
    for (const Index& axis : reduce_axes_) extents.push_back(axis.extent());
    check_size(extents);
  }

  void check_size(std::span<const Index> extents) const {
    double points = 1;
    for (const Index& extent : extents) points *= std::max(static_cast<double>(binding_.typical(extent)), 1.0);
    if (points <= 0x1p56) return;
    SourceError(statement_.span, "this statement has {:.3g} points, but the limit is 2^56", points)
        .help("check its ranges and the sizes of the arguments")
        .raise();
  }

  /// The range of one dimension of a tensor that this statement is the first to write.
  Range first_range(int axis, const std::optional<Range>& declared) {
    if (statement_.scatters && declared) return *declared;
    const Node& subscript = binding_.def[target_.operands[axis]];
    if (subscript.kind != Node::Kind::index) return {0, declared_extent(axis)};
    Range range = indices_[subscript.id].range();
    if (!tensor_.type) return range;
    const Node& dimension = binding_.def[tensor_.dimensions[axis]];
    if (dimension.kind == Node::Kind::size && !binding_.sizes[dimension.id])
      binding_.sizes[dimension.id] = range.extent;
    if (binding_.equal(range.extent, declared_extent(axis))) return range;
    SourceError(dimension.span, "dimension {} of {} is declared as {} but inferred as {}", axis, tensor_.name,
                binding_.typical(declared_extent(axis)), binding_.typical(range.extent))
        .note(subscript.span, "{} has the range {}", subscript.span.text(), binding_.describe(range))
        .help("correct the dimension, or set the range with 'where'")
        .raise();
  }

  void start_tensor() {
    std::vector<Index> shape;
    for (const std::optional<Range>& declared : known_box()) {
      version_.box.push_back(first_range(static_cast<int>(shape.size()), declared));
      shape.push_back(version_.box.back().extent);
    }
    check_size(shape);
    if (!keeps_old_) return;
    version_.id = graph_.size();
    graph_.tensors.push_back(
        {binding_.names.fresh(tensor_.name + "_old"), stored_type_, shape, {}, target_.id, tensor_.name});
  }

  TensorId add(std::string_view suffix, DType type, Stage stage) {
    return add_stage(graph_, binding_.names.fresh(tensor_.name + std::string(suffix)), type, std::move(stage),
                     tensor_.name);
  }

  [[nodiscard]] Expr read(TensorId id, std::span<const Index> at) const { return Expr::read(id, graph_[id].dtype, at); }

  Expr reduction(std::string_view suffix, Reducer reducer, DType type, const Expr& body) {
    last_reduction_ = add(suffix, type, {axes_, reduce_axes_, reducer, body});
    return read(last_reduction_, axes_);
  }

  /// The value for each point of the left side.
  Expr reduced(const Expr& body) {
    if (reduce_axes_.empty()) return body;
    if (statement_.merge == Merge::logsumexp) {
      const Expr top = reduction("_top", Reducer::max, type_, body);
      const Expr shifted = folded(Op::subtract, type_, {body, top});
      const Expr total = reduction("_total", Reducer::sum, type_, folded(Op::exp, type_, {shifted}));
      const Expr infinity = number(std::numeric_limits<double>::infinity(), type_);
      const Expr is_infinite = folded(Op::equal, DType::boolean, {folded(Op::abs, type_, {top}), infinity});
      return folded(Op::select, type_,
                    {is_infinite, top, folded(Op::add, type_, {folded(Op::log, type_, {total}), top})});
    }
    if (!finds_index(reducer_)) return reduction("", reducer_, type_, body);
    const size_t id = std::countr_zero(statement_.reduced_indices);
    if (is_empty(reduce_axes_[0])) {
      SourceError(statement_.indices[id].span, "{} has an empty range, so there is no extreme to find",
                  reduce_axes_[0].name())
          .help("pass a tensor with at least one element along it")
          .raise();
    }
    Expr position = reduction("", reducer_, DType::int64, body);
    if (indices_[id].low == 0) return position;
    return folded(Op::add, DType::int64, {position, value_of(indices_[id].low, DType::int64)});
  }

  /// Variables for the whole of the target, named after the left side's indices where it has them.
  std::vector<Index> box_axes() {
    std::vector<Index> axes;
    for (const Range& range : version_.box) {
      const bool named = !statement_.scatters;
      axes.push_back(Index::variable(named ? axes_[axes.size()].name() : binding_.names.fresh("i"), range.extent));
    }
    return axes;
  }

  TensorId assign(Expr value, std::span<const Expr> positions) {
    std::vector<Index> at;
    for (const Expr& position : positions) at.push_back(position->index);
    if (keeps_old_ && statement_.merge != Merge::assign) {
      value = folded(merge_op(reducer_), type_, {converted(read(version_.id, at), type_), value});
    }
    value = converted(value, stored_type_);
    TensorId part = last_reduction_;
    if (part < 0 || value != read(part, axes_)) part = add("", stored_type_, {axes_, {}, Reducer::none, value});
    graph_.tensors[part].dtype = stored_type_;
    const auto is_whole = [&](const Index& axis, const Range& range) {
      return binding_.equal(axis.extent(), range.extent);
    };
    if (std::ranges::equal(axes_, version_.box, is_whole)) return part;
    if (std::ranges::any_of(axes_, is_empty)) return version_.id;

    const std::vector<Index> whole = box_axes();
    std::vector<Expr> in_part;
    for (size_t axis = 0; axis < whole.size(); ++axis)
      in_part.push_back(Expr::index(whole[axis] - (at[axis] - axes_[axis])));
    const Expr overlay = Expr::read(part, stored_type_, in_part, Outside::padded, read(version_.id, whole));
    return add("", stored_type_, {whole, {}, Reducer::none, overlay});
  }

  TensorId scatter(const Expr& value, const std::vector<Expr>& positions) {
    const std::vector<Index> whole = box_axes();
    const Expr start =
        keeps_old_ ? converted(read(version_.id, whole), type_) : Expr::constant(identity_of(reducer_, type_), type_);
    const DType type = computed(type_) == computed(stored_type_) ? stored_type_ : type_;
    const TensorId initial = add("_start", type, {whole, {}, Reducer::none, start});
    const TensorId merged = add("", type, {axes_, {}, reducer_, value, Scatter{initial, positions}});
    if (type == stored_type_) return merged;
    return add("", stored_type_, {whole, {}, Reducer::none, converted(read(merged, whole), stored_type_)});
  }

  BoundDef& binding_;
  Graph& graph_;
  const Assignment& statement_;
  const Node& target_;
  const TensorDeclaration& tensor_;
  Version& version_;
  DType stored_type_;
  DType type_;  // In which the statement reduces and merges.
  Reducer reducer_;
  bool keeps_old_;

  std::vector<Axis> indices_;
  std::vector<Index> axes_;
  std::vector<Index> reduce_axes_;
  bool has_points_ = false;
  TensorId last_reduction_ = -1;
};

}  // namespace

Graph build_graph(const Def& def, std::span<const Spec> inputs, std::span<const Spec> outputs, const Options& options,
                  const SizeLimits& limits) {
  BoundDef binding{def};
  binding.graph.name = def.name;
  binding.graph.options = options;
  for (const std::string& size : def.sizes) binding.names.reserve(size);
  for (const TensorDeclaration& tensor : def.tensors) binding.names.reserve(tensor.name);
  for (const Assignment& statement : def.statements) {
    for (const IndexDeclaration& index : statement.indices) binding.names.reserve(index.name);
  }

  bind_inputs(binding, inputs, limits);
  for (size_t at = 0; at < def.statements.size(); ++at) StatementBuilder(binding, at, !outputs.empty()).build();
  for (size_t id = 0; id < def.tensors.size(); ++id)
    binding.graph.tensors[binding.versions[id].id].name = def.tensors[id].name;
  bind_results(binding, outputs);
  drop_unused_tensors(binding.graph);
  return std::move(binding.graph);
}

}  // namespace ricci
