// Result shapes in terms of a framework's symbolic sizes, so that one traced program serves many shapes.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <optional>

#include "bindings.h"
#include "engine/function.h"

namespace ricci::python {
namespace {

using Shape = std::vector<nb::object>;

/// Evaluates indices with Python's operators. `arithmetic` has the `sym_min` and `sym_max` that those lack.
class SymbolicSizes {
 public:
  SymbolicSizes(const Graph& graph, const std::vector<Shape>& shapes, nb::handle arithmetic) : arithmetic_(arithmetic) {
    for (const Symbol& symbol : graph.symbols) {
      if (!symbol.is_stride) symbols_.emplace(symbol.symbol.name(), shapes.at(symbol.argument).at(symbol.axis));
    }
  }

  nb::object operator()(const Index& index) const {
    nb::object sum = nb::int_(index.offset());
    for (const Term& term : index.terms()) sum = sum + nb::int_(term.coefficient) * value_of(*term.atom);
    return sum;
  }

 private:
  [[nodiscard]] nb::object value_of(const Atom& atom) const {
    if (atom.is_leaf()) return symbols_.at(atom.name);
    const nb::object left = (*this)(atom.left);
    const nb::object right = (*this)(atom.right);
    switch (atom.kind) {
      case Atom::Kind::quotient: return left.floor_div(right);
      case Atom::Kind::remainder: return left - left.floor_div(right) * right;
      case Atom::Kind::min: return arithmetic_.attr("sym_min")(left, right);
      case Atom::Kind::max: return arithmetic_.attr("sym_max")(left, right);
      default: return left * right;
    }
  }

  nb::handle arithmetic_;
  std::map<std::string, nb::object> symbols_;
};

/// Each comparison made here becomes one of the framework's guards on the traced program.
std::optional<std::vector<Shape>> symbolic_shapes(const Function& function, const std::vector<Spec>& specs,
                                                  const std::vector<Shape>& shapes, nb::handle arithmetic) {
  const Graph graph = function.state().definition->graph(specs, {});
  const SymbolicSizes size_of(graph, shapes, arithmetic);
  for (const Assumption& assumption : graph.assumptions) {
    if (!(size_of(assumption.test) >= nb::int_(0))) return std::nullopt;
  }
  std::vector<Shape> results;
  for (std::size_t position = 0; position < graph.arguments.size(); ++position) {
    Shape shape;
    for (const Index& extent : graph.arguments[position].shape) shape.push_back(size_of(extent));
    if (position >= shapes.size()) {
      results.push_back(shape);
    } else if (!nb::cast(shape).equal(nb::cast(shapes[position]))) {
      return std::nullopt;
    }
  }
  return results;
}

}  // namespace

void bind_symbolic_shapes(nb::module_& module) { module.def("symbolic_shapes", symbolic_shapes); }

}  // namespace ricci::python
