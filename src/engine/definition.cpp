#include "engine/definition.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "graph/build.h"
#include "graph/edit.h"
#include "language/types.h"

namespace ricci {
namespace {

std::string to_string(const GradientRequest& request) {
  return fmt::format("\ngradient by ({}) of ({})", fmt::join(request.inputs, ","), fmt::join(request.results, ","));
}

/// The arguments, each with a type. One that depends on a type variable is taken for a float.
std::vector<TensorDeclaration> typed_arguments(const Definition& definition) {
  const Def& def = definition.def;
  std::vector arguments(def.tensors.begin(), def.tensors.begin() + def.input_count + def.result_count);
  if (definition.forward) return arguments;
  const Typing typing = check_types(def);
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    arguments[at].type = {typing.tensors[at].known ? typing.tensors[at].dtype : DType::float32};
    arguments[at].dimensions.clear();
  }
  return arguments;
}

std::vector<int> positions_of(const Def& def, std::span<const TensorDeclaration> arguments,
                              const std::vector<std::string>& names, std::string_view role) {
  std::vector<int> positions;
  std::vector<std::string_view> choices;
  for (int at = 0; at < std::ssize(arguments); ++at) {
    if (!is_float(arguments[at].type->dtype)) continue;
    positions.push_back(at);
    choices.emplace_back(arguments[at].name);
  }
  if (choices.empty()) fail("{} has no gradient, since it has no {} that is a float", def.name, role);
  if (names.empty()) return positions;
  std::vector<int> chosen;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(choices, name);
    if (found == choices.end() || std::ranges::count(names, name) > 1) {
      fail("a gradient of {} cannot take {}: name each float {} at most once, out of {}", def.name, name, role,
           fmt::join(choices, ", "));
    }
    chosen.push_back(positions[found - choices.begin()]);
  }
  return chosen;
}

}  // namespace

Graph Definition::graph(std::span<const Spec> inputs, std::span<const Spec> outputs, const SizeLimits& limits) const {
  if (!forward) return build_graph(def, inputs, outputs, options, limits);
  const int first_cotangent = forward->def.input_count;
  Graph backward = gradient(forward->graph(inputs.first(first_cotangent), {}, limits), request);
  for (int at = first_cotangent; at < def.input_count; ++at) bind_argument(backward, at, inputs[at]);
  for (int at = def.input_count; const Spec& output : outputs) bind_argument(backward, at++, output);
  return backward;
}

std::string Definition::text() const {
  return forward ? forward->text() + to_string(request) : std::string(def.span.text());
}

std::string Definition::canonical_text() const {
  return forward ? forward->canonical_text() + to_string(request) : ricci::canonical_text(def);
}

std::shared_ptr<const Definition> gradient_of(const std::shared_ptr<const Definition>& forward,
                                              const std::vector<std::string>& inputs,
                                              const std::vector<std::string>& results) {
  const Def& def = forward->def;
  const std::vector<TensorDeclaration> arguments = typed_arguments(*forward);
  const GradientRequest request{positions_of(def, std::span(arguments).first(def.input_count), inputs, "input"),
                                positions_of(def, std::span(arguments).subspan(def.input_count), results, "result")};
  Def signature{.source = def.source, .name = def.name + "_backward", .span = def.span};
  NamePool names;
  for (const TensorDeclaration& argument : arguments) names.reserve(argument.name);
  const auto add_adjoint = [&](const TensorDeclaration& of) {
    signature.tensors.push_back({names.fresh("d" + of.name), of.span, of.rank, of.type});
  };
  signature.tensors.assign(arguments.begin(), arguments.begin() + def.input_count);
  for (const int result : request.results) add_adjoint(arguments[def.input_count + result]);
  signature.input_count = static_cast<int>(signature.tensors.size());
  for (const int input : request.inputs) add_adjoint(arguments[input]);
  signature.result_count = static_cast<int>(request.inputs.size());
  return std::shared_ptr<const Definition>(new Definition{std::move(signature), forward->options, forward, request});
}

}  // namespace ricci
