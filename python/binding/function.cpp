#include "ricci/function.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <optional>

#include "base/error.h"
#include "bindings.h"
#include "call.h"
#include "call_slot.h"
#include "engine/function.h"
#include "runtime/host_range.h"

namespace ricci::python {
namespace {

using namespace nb::literals;
using Text = std::optional<std::string>;

/// Calls `use(inputs, outputs, stream)` without the GIL, for work that writes to no argument.
template <typename Use>
auto describing(const Function& function, nb::handle inputs, nb::handle out, const Use& use) {
  Call call(Call::Purpose::describe);
  const Values input_values = call.view_all(inputs, Call::Access::read, function.input_names());
  const Values output_values = call.view_all(out, Call::Access::read, function.output_names());
  const nb::gil_scoped_release unlocked;
  return use(input_values, output_values, call.stream());
}

nb::object run(nb::pointer_and_handle<Function> function, nb::handle inputs, nb::handle out) {
  const HostRange range(HostLayer::python);
  Call call(Call::Purpose::run);
  const Values values = call.view_all(inputs, Call::Access::read, function.p->input_names());
  if (call.tracer()) return call.tracer()->trace(function.h, inputs, out);
  return call.run(values, out, function.p->output_names(),
                  [&](Values given, Outputs outputs, Stream stream) { function.p->run(given, outputs, stream); });
}

nb::object run_with_keywords(nb::pointer_and_handle<Function> function, nb::handle inputs, nb::handle keywords) {
  PyObject* name = nullptr;
  PyObject* out = Py_None;
  for (Py_ssize_t place = 0; keywords && PyDict_Next(keywords.ptr(), &place, &name, &out);) {
    static const nb::handle expected = interned("out");
    if (!expected.is(name) && !expected.equal(nb::handle(name)))
      throw nb::type_error(
          fmt::format("{} takes no keyword but out, and was given {}", function.p->name(), nb::str(name).c_str())
              .c_str());
  }
  return run(function, inputs, out);
}

nb::object interpret(const Function& function, const nb::args& inputs, nb::handle out) {
  Call call(Call::Purpose::describe);
  return call.run(call.view_all(inputs, Call::Access::read, function.input_names()), out, function.output_names(),
                  [&](Values given, Outputs outputs, Stream) { function.interpret(given, outputs); });
}

std::vector<Spec> infer(const Function& function, const nb::args& inputs) {
  return describing(function, inputs, nb::none(), [&](Values given, Values, Stream) { return function.infer(given); });
}

/// None where the type is a variable.
std::vector<nb::object> declared_types(const Function& function) {
  std::vector<nb::object> types;
  for (const TensorDeclaration& input : function.state().definition->def.inputs())
    types.push_back(input.type->variable < 0 ? nb::borrow(python_name(input.type->dtype)) : nb::none());
  return types;
}

Executor compile(const Function& function, const nb::args& inputs, nb::handle out, const Text& schedule,
                 const Text& target) {
  return describing(function, inputs, out, [&](Values given, Values outputs, Stream) {
    return function.compile(given, outputs, {schedule.value_or(""), target.value_or("")});
  });
}

std::string show(const Function& function, std::string_view stage, const nb::args& inputs, nb::handle out,
                 const Text& schedule, const Text& target) {
  return describing(function, inputs, out, [&](Values given, Values outputs, Stream) {
    return function.show(stage, given, outputs, {schedule.value_or(""), target.value_or("")});
  });
}

/// An exception from `on_progress`, as an interrupt is, ends the tuning in good order before it is passed on.
Executor tune(const Function& function, nb::handle inputs, nb::handle out, double seconds, const Text& target,
              nb::handle on_progress) {
  std::exception_ptr raised;
  const auto report = [&](const TuneProgress& progress) {
    const nb::gil_scoped_acquire locked;
    try {
      return !raised && !on_progress(TuneProgress(progress)).is(Py_False);
    } catch (const nb::python_error&) {
      raised = std::current_exception();
      return false;
    }
  };
  Executor best = describing(function, inputs, out, [&](Values given, Values outputs, Stream stream) {
    return function.tune(given, outputs, {seconds, target.value_or(""), stream, report});
  });
  if (raised) std::rethrow_exception(raised);
  return best;
}

Options options_from(std::string_view precision, bool deterministic) {
  if (precision != "standard" && precision != "fast") fail(R"(precision is "standard" or "fast", not "{}")", precision);
  return {precision == "fast" ? Precision::fast : Precision::standard, deterministic};
}

void bind_definitions(nb::module_& module) {
  module.def("define", [](std::string_view source, std::string_view precision, bool deterministic) {
    return define(source, options_from(precision, deterministic)).functions();
  });
  module.def("load", [](const std::filesystem::path& path, std::string_view precision, bool deterministic) {
    return load(path, options_from(precision, deterministic)).functions();
  });
  module.def("einsum", [](std::string_view subscripts, nb::handle operands) {
    Call call(Call::Purpose::describe);
    return einsum(subscripts, call.view_all(operands, Call::Access::read, {}));
  });
}

}  // namespace

void bind_function(nb::module_& module) {
  nb::class_<TuneProgress>(module, "TuneProgress", "How far a tuning run has come.")
      .def_ro("elapsed_seconds", &TuneProgress::elapsed_seconds)
      .def_ro("measured", &TuneProgress::measured)
      .def_ro("rejected", &TuneProgress::rejected, "Candidates that did not compile, did not run or were wrong.")
      .def_ro("first_seconds", &TuneProgress::first_seconds, "The time of the schedule that the search began with.")
      .def_ro("best_seconds", &TuneProgress::best_seconds);

  const auto out = "out"_a.none() = nb::none();
  nb::class_<Function>(module, "Function", call_slot<Function, run_with_keywords>())
      .def(nb::init<const Function&>())
      .def("_run", run, nb::arg(), nb::arg().none(),
           nb::sig("def _run(self, inputs: object, out: object, /) -> typing.Any"))
      .def("_tune", tune, "inputs"_a, "out"_a.none(), "seconds"_a, "target"_a.none(), "on_progress"_a)
      .def("_gradient", &Function::gradient, "inputs"_a, "results"_a)
      .def("infer", infer, nb::sig("def infer(self, *inputs: object) -> list[Spec]"),
           "The shape and type of each result.")
      .def("compile", compile, "inputs"_a, out, "schedule"_a = nb::none(), "target"_a = nb::none(),
           "Compiles for these tensors or specs. A target such as \"cuda:sm_90\" needs no GPU.")
      .def("show", show, "stage"_a, "inputs"_a, out, "schedule"_a = nb::none(), "target"_a = nb::none(),
           R"(The text of one stage of the compiler: graph, search, schedule, explain, features, plan or source.)")
      .def("interpret", interpret, "inputs"_a, out,
           nb::sig("def interpret(self, *inputs: object, out: object = None) -> typing.Any"),
           "Runs the reference interpreter, on tensors on the host.")
      .def_prop_ro("name", &Function::name)
      .def_prop_ro("input_names", &Function::input_names)
      .def_prop_ro("_input_types", declared_types)
      .def_prop_ro("output_names", &Function::output_names)
      .def_prop_ro(
          "source", [](const Function& function) { return to_text(function.source()); },
          "The whole text that it was defined in.")
      .def_prop_ro("precision",
                   [](const Function& function) {
                     return function.options().precision == Precision::fast ? "fast" : "standard";
                   })
      .def_prop_ro("deterministic", [](const Function& function) { return function.options().deterministic; })
      .def_prop_ro("compile_count", &Function::compile_count, "How many executors its plain calls have needed so far.");
  bind_definitions(module);
}

}  // namespace ricci::python
