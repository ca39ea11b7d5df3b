#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <tuple>

#include "base/error.h"
#include "graph/binding/binding.h"
#include "graph/build.h"

namespace ricci {
namespace {

using std::int64_t;

std::string shape_text(const std::vector<int64_t>& shape) { return fmt::format("({})", fmt::join(shape, ", ")); }

void check_count(const Def& def, std::span<const TensorDeclaration> declared, size_t given, std::string_view what) {
  if (declared.size() == given) return;
  std::vector<std::string_view> names;
  for (const TensorDeclaration& tensor : declared) names.emplace_back(tensor.name);
  SourceError(def.span, "{} has {} {}(s) but was given {}", def.name, declared.size(), what, given)
      .help("pass ({})", fmt::join(names, ", "))
      .raise();
}

void check_layout(const TensorDeclaration& tensor, const Spec& spec) {
  if (std::ssize(spec.shape) != tensor.rank) {
    SourceError(tensor.span, "{} has rank {} but was given shape {}", tensor.name, tensor.rank, shape_text(spec.shape))
        .help("reshape the argument; ranks must match exactly")
        .raise();
  }
  double elements = 1;
  for (const int64_t size : spec.shape) elements *= static_cast<double>(std::max<int64_t>(size, 1));
  if (elements > 0x1p62 || std::ranges::any_of(spec.shape, [](int64_t size) { return size < 0; })) {
    SourceError(tensor.span, "{} cannot have the shape {}", tensor.name, shape_text(spec.shape)).raise();
  }
  if (!spec.strides.empty() && spec.strides.size() != spec.shape.size()) {
    SourceError(tensor.span, "{} has rank {} but {} strides", tensor.name, tensor.rank, spec.strides.size()).raise();
  }
  for (const int axis : spec.dynamic) {
    if (axis >= 0 && axis < tensor.rank) continue;
    SourceError(tensor.span, "{} has rank {}, so axis {} cannot be dynamic", tensor.name, tensor.rank, axis).raise();
  }
}

void check_type(const TensorDeclaration& tensor, DType wanted, const Spec& spec) {
  if (spec.by_value ? is_float(wanted) || !is_float(spec.dtype) : wanted == spec.dtype) return;
  SourceError(tensor.span, "{} has type {} but was given {}", tensor.name, name_of(wanted), name_of(spec.dtype))
      .help("convert the argument to {}; to accept several types, write def f<T>(T(N) X)", name_of(wanted))
      .raise();
}

/// A tensor binds a type variable before a plain number does, and a float number before an integer.
std::vector<DType> bind_types(const Def& def, std::span<const Spec> inputs) {
  const auto priority = [&](int id) { return inputs[id].by_value ? static_cast<int>(is_float(inputs[id].dtype)) : 2; };
  std::vector<int> binders(def.type_variables.size(), -1);
  for (int id = 0; id < def.input_count; ++id) {
    const int variable = def.tensors[id].type->variable;
    if (variable < 0) continue;
    int& binder = binders[variable];
    if (binder < 0 || priority(id) > priority(binder)) binder = id;
    if (inputs[id].by_value || inputs[id].dtype == inputs[binder].dtype) continue;
    SourceError(def.tensors[id].span, "type {} is {} in {} but {} in {}", def.type_variables[variable],
                name_of(inputs[binder].dtype), def.tensors[binder].name, name_of(inputs[id].dtype),
                def.tensors[id].name)
        .help("convert one argument, or give each its own type variable")
        .raise();
  }
  std::vector<DType> types;
  for (const int binder : binders) types.push_back(inputs[binder].dtype);
  return types;
}

Index add_symbol(Graph& graph, const std::string& name, Symbol symbol, const SizeLimits& limits = {}) {
  constexpr int64_t usual = std::numeric_limits<std::int32_t>::max();
  int64_t most = std::abs(symbol.typical) > usual ? int64_t{1} << 62 : usual;
  if (limits.contains(name)) most = limits.at(name);
  symbol.symbol = Index::symbol(name, symbol.typical < 0 ? Interval{-most, -1} : Interval{1, most});
  return graph.symbols.emplace_back(symbol).symbol;
}

void bind_sizes(BoundDef& binding, std::span<const Spec> inputs, const SizeLimits& limits) {
  const Def& def = binding.def;
  std::vector<std::pair<int, int>> first_uses(def.sizes.size());
  binding.sizes.resize(def.sizes.size());
  for (int id = 0; id < def.input_count; ++id) {
    const TensorDeclaration& tensor = def.tensors[id];
    for (int axis = 0; axis < tensor.rank; ++axis) {
      const Node& node = def[tensor.dimensions[axis]];
      const int64_t given = inputs[id].shape[axis];
      if (node.kind == Node::Kind::literal) {
        if (given == node.value.as_integer()) continue;
        SourceError(node.span, "dimension {} of {} must be {} but is {}", axis, tensor.name, node.span.text(), given)
            .help("to accept any size, write a name here")
            .raise();
      }
      std::optional<Index>& size = binding.sizes[node.id];
      if (!size) {
        size = given;
        first_uses[node.id] = {id, axis};
      }
      if (binding.typical(*size) != given) {
        const TensorDeclaration& first = def.tensors[first_uses[node.id].first];
        SourceError(node.span, "size {} is {} in {} but {} in {}", node.name, binding.typical(*size), first.name, given,
                    tensor.name)
            .note(def[first.dimensions[first_uses[node.id].second]].span, "{} took its value here", node.name)
            .help("sizes never broadcast; if these dimensions are unrelated, give each its own name")
            .raise();
      }
      if (size->constant() && given > 0 && std::ranges::contains(inputs[id].dynamic, axis)) {
        size = add_symbol(binding.graph, def.sizes[node.id], {0, id, axis, false, given}, limits);
      }
    }
  }
}

bool is_row_major(const Spec& spec) {
  if (spec.strides.empty() || std::ranges::contains(spec.shape, 0)) return true;
  int64_t expected = 1;
  for (size_t axis = spec.shape.size(); axis-- > 0; expected *= spec.shape[axis]) {
    if (spec.shape[axis] != 1 && spec.strides[axis] != expected) return false;
  }
  return true;
}

/// From the finest stride up: one that continues the axes inside it is their product, and any other
/// must vary if they do.
void bind_strides(Graph& graph, int position, const Spec& spec, NamePool& names) {
  Argument& argument = graph.arguments[position];
  const std::vector<Index>& shape = argument.shape;
  argument.strides = dense_strides(shape);
  if (is_row_major(spec)) return;
  std::vector<int> order(shape.size());
  std::ranges::iota(order, 0);
  std::ranges::sort(order, {},
                    [&](int axis) { return std::tuple(std::abs(spec.strides[axis]), spec.shape[axis] > 1, -axis); });
  Index inner = 1;
  for (const int axis : order) {
    if (shape[axis] == 1) continue;
    const int64_t given = spec.strides[axis];
    Index& stride = argument.strides[axis] = given;
    if (given == 0) continue;
    if (std::abs(given) == typical(graph, inner)) {
      stride = given < 0 ? -inner : inner;
    } else if (!inner.constant()) {
      stride = add_symbol(graph, names.fresh(fmt::format("{}_stride{}", argument.name, axis)),
                          {0, position, axis, true, given});
    }
    inner = (given < 0 ? -stride : stride) * shape[axis];
  }
}

void bind_layout(Graph& graph, int position, const Spec& spec, NamePool& names) {
  graph.arguments[position].alignment = spec.alignment;
  graph.arguments[position].by_value = spec.by_value;
  bind_strides(graph, position, spec, names);
}

void add_argument(BoundDef& binding, const Spec& spec, Argument argument) {
  binding.graph.arguments.push_back(std::move(argument));
  bind_layout(binding.graph, static_cast<int>(binding.graph.arguments.size()) - 1, spec, binding.names);
}

Spec typical_spec(const Graph& graph, const Argument& argument) {
  Spec spec{{}, argument.dtype};
  for (const Index& size : argument.shape) spec.shape.push_back(typical(graph, size));
  return spec;
}

}  // namespace

void bind_argument(Graph& graph, int position, const Spec& spec) {
  const Argument& argument = graph.arguments[position];
  const Spec wanted = typical_spec(graph, argument);
  const bool is_number = spec.by_value && !argument.result;
  if (spec.shape != wanted.shape || (spec.dtype != wanted.dtype && !is_number) || spec.by_value != is_number ||
      (!spec.strides.empty() && spec.strides.size() != spec.shape.size())) {
    fail("{} of {} must be a tensor {}{}, but is {}{}", argument.name, graph.name, name_of(wanted.dtype),
         shape_text(wanted.shape), name_of(spec.dtype), shape_text(spec.shape));
  }
  NamePool names(graph);
  bind_layout(graph, position, spec, names);
}

void bind_inputs(BoundDef& binding, std::span<const Spec> inputs, const SizeLimits& limits) {
  const Def& def = binding.def;
  check_count(def, def.inputs(), inputs.size(), "input");
  for (int id = 0; id < def.input_count; ++id) check_layout(def.tensors[id], inputs[id]);
  binding.typing = check_types(def, bind_types(def, inputs));
  for (int id = 0; id < def.input_count; ++id)
    check_type(def.tensors[id], binding.typing.tensors[id].dtype, inputs[id]);
  bind_sizes(binding, inputs, limits);
  binding.versions.resize(def.tensors.size());
  for (int id = 0; id < def.input_count; ++id) {
    const TensorDeclaration& tensor = def.tensors[id];
    if (tensor.shapes_a_range && !inputs[id].value) {
      SourceError(tensor.span, "{} shapes a range, so its value must be known", tensor.name)
          .help("pass it as a plain number")
          .raise();
    }
    Version& version = binding.versions[id] = {id, {}, tensor.shapes_a_range ? inputs[id].value : std::nullopt};
    std::vector<Index> shape;
    for (const NodeId dimension : tensor.dimensions) {
      const Node& node = def[dimension];
      shape.push_back(node.kind == Node::Kind::size ? *binding.sizes[node.id] : node.value.as_integer());
      version.box.push_back({0, shape.back()});
    }
    const DType dtype = binding.typing.tensors[id].dtype;
    binding.graph.tensors.push_back({tensor.name, dtype, shape, {}, id, tensor.name});
    add_argument(binding, inputs[id], {tensor.name, dtype, shape});
  }
}

void bind_results(BoundDef& binding, std::span<const Spec> outputs) {
  const Def& def = binding.def;
  if (!outputs.empty()) check_count(def, def.results(), outputs.size(), "result");
  for (int id = def.input_count; const TensorDeclaration& tensor : def.results()) {
    const TensorId result = binding.versions[id].id;
    Argument argument{.name = tensor.name,
                      .dtype = binding.typing.tensors[id].dtype,
                      .shape = binding.graph[result].shape,
                      .result = result};
    const Spec inferred = typical_spec(binding.graph, argument);
    const Spec& spec = outputs.empty() ? inferred : outputs[id - def.input_count];
    if (spec.shape != inferred.shape || spec.dtype != inferred.dtype || spec.by_value) {
      SourceError(tensor.span, "result {} is {}{} but its output is {}{}", tensor.name, name_of(inferred.dtype),
                  shape_text(inferred.shape), name_of(spec.dtype), spec.by_value ? " by value" : shape_text(spec.shape))
          .help("pass a tensor of the result's type and shape")
          .raise();
    }
    check_layout(tensor, spec);
    add_argument(binding, spec, std::move(argument));
    ++id;
  }
}

}  // namespace ricci
