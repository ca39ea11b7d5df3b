// The tuner's search without the tuner, for collecting the timings that the cost model learns from.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "engine/function.h"
#include "engine/problem.h"
#include "search/search.h"

namespace ricci::python {
namespace {

void create(Explorer* explorer, const Function& function, const std::vector<Spec>& inputs, const std::string& target) {
  const Problem problem(function.state().definition, {inputs}, target);
  new (explorer) Explorer(problem.graph, problem.target);
}

std::vector<std::string> propose(Explorer& explorer, int count) {
  std::vector<std::string> texts;
  for (const Schedule& schedule : explorer.propose(count)) texts.push_back(to_string(schedule));
  return texts;
}

void observe(Explorer& explorer, const std::string& schedule, const std::vector<double>& kernel_seconds) {
  explorer.observe(parse_schedule(schedule), kernel_seconds);
}

}  // namespace

void bind_explorer(nb::module_& module) {
  nb::class_<Explorer>(module, "Explorer").def("__init__", create).def("propose", propose).def("observe", observe);
}

}  // namespace ricci::python
