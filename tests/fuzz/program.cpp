// Parses a program, and builds and prints the graph of each def.
#include <vector>

#include "fuzz.h"
#include "graph/build.h"
#include "graph/print.h"

namespace ricci {
namespace {

Spec spec_for(const Def& def, const TensorDeclaration& input) {
  Spec spec{.dtype = input.type->variable < 0 ? input.type->dtype : DType::float32, .by_value = input.rank == 0};
  if (input.shapes_a_range) spec.value = 3;
  for (const NodeId dimension : input.dimensions) {
    const Node& size = def[dimension];
    const bool is_literal = size.kind == Node::Kind::literal;
    if (!is_literal && size.id % 3 == 1) spec.dynamic.push_back(static_cast<int>(spec.shape.size()));
    spec.shape.push_back(is_literal ? size.value.as_integer() : 24 / (size.id + 1));
  }
  return spec;
}

}  // namespace

void try_text(std::string_view text) {
  for (const Def& def : parse(text).defs) {
    must_accept([&] { static_cast<void>(canonical_text(def)); });
    std::vector<Spec> inputs;
    for (const TensorDeclaration& input : def.inputs()) inputs.push_back(spec_for(def, input));
    const Graph graph = build_graph(def, inputs);
    must_accept([&] { static_cast<void>(to_string(graph)); });
  }
}

}  // namespace ricci
