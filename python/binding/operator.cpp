#include "dispatch/operator.h"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <memory>

#include "base/error.h"
#include "bindings.h"
#include "call_slot.h"
#include "operator_call.h"
#include "ricci/ops.h"
#include "runtime/host_range.h"

namespace ricci::python {
namespace {

using namespace nb::literals;
using Text = std::optional<std::string>;

/// A Python object that C++ may copy and drop without the GIL.
using Held = std::shared_ptr<PyObject>;

Held held(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* owned) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire locked;
            Py_DECREF(owned);
          }};
}

/// Calls Python on a layout: with specs in the place of tensors and of `number`s.
template <typename Result>
Result ask(const Held& function, const CallLayout& layout) {
  const nb::gil_scoped_acquire locked;
  nb::list inputs;
  for (const OperandLayout& input : layout.inputs) {
    if (input.is_list) {
      inputs.append(nb::cast(input.specs, nb::rv_policy::copy));
    } else {
      const bool has_spec = input.is_given() && !input.setting.is_given();
      inputs.append(has_spec ? nb::cast(input.spec(), nb::rv_policy::copy) : to_python(input.setting));
    }
  }
  return nb::cast<Result>(nb::handle(function.get())(*inputs));
}

/// An exception from an implementation in Python. Tuning passes over it as over any `Error`; a caller gets the
/// original.
struct Raised : Error {
  explicit Raised(const nb::python_error& error)
      : Error(nb::repr(error.value()).c_str()), original(held(error.value())) {}

  Held original;
};

void translate_raised(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Raised& raised) {
    PyErr_SetObject(nb::handle(raised.original.get()).type().ptr(), raised.original.get());
  }
}

void invoke(const Held& function, const Invocation& invocation, DLDevice device, std::int64_t workspace_bytes) {
  const nb::gil_scoped_acquire locked;
  OperatorCall* call = OperatorCall::current();
  if (call == nullptr) fail("an implementation in Python can be called only from Python");
  if (device.device_type == kDLCUDA && invocation.stream != call->call().stream())
    fail("an implementation in Python runs on its framework's current stream, so stream= must be that one");
  nb::list inputs;
  for (const Operand& input : invocation.inputs) inputs.append(call->input_object(inputs.size(), input));
  nb::list outputs;
  for (const DLTensor& output : invocation.outputs) outputs.append(call->output_object(outputs.size(), output));
  nb::object workspace = nb::none();
  if (workspace_bytes > 0)
    workspace = call->wrapped({invocation.workspace, device, 1, {kDLUInt, 8, 1}, &workspace_bytes});
  try {
    nb::handle(function.get())(inputs, outputs, workspace);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;  // An interrupt ends the tuning too.
    throw Raised(error);
  }
}

/// `plan` gives the bytes of workspace, or `None` to decline.
void add_callable(const Operator& op, std::string name, std::string device, bool preferred, nb::handle plan,
                  nb::handle run) {
  const auto prepare = [plan = held(plan), run = held(run)](const CallLayout& layout) {
    const auto bytes = ask<std::optional<std::size_t>>(plan, layout);
    if (!bytes) throw Declined("it does not support these operands");
    return Instance{[run, device = layout.device, bytes](const Invocation& call) { invoke(run, call, device, *bytes); },
                    *bytes};
  };
  op.add({std::move(name), std::move(device), prepare}, preferred);
}

void construct(Operator* op, std::string_view declaration, nb::handle infer, nb::handle key) {
  Operator::Infer infer_with;
  Operator::Key key_with;
  if (!infer.is_none())
    infer_with = [infer = held(infer)](const auto& layout) { return ask<std::vector<Spec>>(infer, layout); };
  if (!key.is_none()) key_with = [key = held(key)](const auto& layout) { return ask<std::string>(key, layout); };
  new (op) Operator(declaration, infer_with, key_with);
}

nb::object run(nb::pointer_and_handle<Operator> op, nb::handle inputs, nb::handle keywords) {
  const HostRange range(HostLayer::python);
  OperatorCall call(*op.p->state().schema, inputs, keywords, Call::Purpose::run);
  if (!call.call().tracer()) return call.run(*op.p);
  return op.h.attr("_trace")(inputs, keywords ? keywords : nb::dict());
}

nb::object run_prepared(const PreparedCall& prepared, const nb::args& inputs, const nb::kwargs& keywords) {
  const HostRange range(HostLayer::python);
  OperatorCall call(*prepared.state().schema, inputs, keywords, Call::Purpose::run);
  if (call.call().tracer()) fail("a prepared call can be neither differentiated nor traced; call its operator");
  return call.run(prepared);
}

/// Calls `use(call)` without the GIL, for work that writes to no argument.
template <typename Use>
auto describing(const Operator& op, nb::handle inputs, nb::handle keywords, const Use& use) {
  const OperatorCall call(*op.state().schema, inputs, keywords, Call::Purpose::describe);
  const nb::gil_scoped_release unlocked;
  return use(call);
}

std::vector<Spec> infer(const Operator& op, const nb::args& inputs, const nb::kwargs& keywords) {
  return describing(op, inputs, keywords, [&](const OperatorCall& call) { return op.infer(call.operands()); });
}

PreparedCall prepare(const Operator& op, nb::handle inputs, nb::handle keywords, const Text& device) {
  return describing(op, inputs, keywords, [&](const OperatorCall& call) {
    return op.prepare(call.operands(), call.outputs(), call.handle(), device.value_or(""));
  });
}

/// What a signal's handler raises ends the tuning in good order before it is passed on.
std::vector<ImplementationTime> tune(const Operator& op, nb::handle inputs, nb::handle keywords, double seconds) {
  std::exception_ptr raised;
  const auto goes_on = [&](const TuneProgress&) {
    const nb::gil_scoped_acquire locked;
    if (!raised && PyErr_CheckSignals() != 0) raised = std::make_exception_ptr(nb::python_error());
    return !raised;
  };
  auto times = describing(op, inputs, keywords, [&](const OperatorCall& call) {
    return op.tune(call.operands(), call.outputs(), {seconds, {}, call.handle().stream, goes_on});
  });
  if (raised) std::rethrow_exception(raised);
  return times;
}

/// The function; each of its inputs with the split of its axis, if any; and each result's split.
nb::tuple formula(const Operator& op, nb::handle inputs, nb::handle keywords) {
  const Schema& schema = *op.state().schema;
  const OperatorCall call(schema, inputs, keywords, Call::Purpose::describe);
  const FilledOperands filled(schema, call.operands());
  const Formula formula = op.state().formula_for(filled.all(), call.handle().implementation);
  const auto split_of = [](const Feed& feed) -> nb::object {
    return feed.split ? nb::object(nb::make_tuple(feed.split->axis, feed.split->outer)) : nb::none();
  };
  const nb::list objects = call.objects();
  nb::list fed;
  for (const Feed& feed : formula.inputs) {
    nb::object object = objects[feed.operand];
    if (object.is_none()) object = to_python(filled[feed.operand]);
    fed.append(nb::make_tuple(filled[feed.operand].list() ? nb::object(object[feed.item]) : object, split_of(feed)));
  }
  nb::list splits;
  for (const Feed& feed : formula.results) splits.append(split_of(feed));
  return nb::make_tuple(formula.function, fed, splits);
}

void bind_reports(nb::module_& module) {
  nb::class_<ImplementationTime>(module, "ImplementationTime", "How one implementation fared in tuning.")
      .def_ro("name", &ImplementationTime::name)
      .def_ro("seconds", &ImplementationTime::seconds)
      .def_ro("problem", &ImplementationTime::problem, "Why it was not timed: it declined, failed or disagreed.")
      .def("__repr__", [](const ImplementationTime& time) {
        return fmt::format("<{} {}>", time.name,
                           time.problem.empty() ? fmt::format("{:.1f} us", 1e6 * time.seconds) : time.problem);
      });
  nb::class_<CacheCounts>(module, "CacheCounts")
      .def_ro("size", &CacheCounts::size)
      .def_ro("hits", &CacheCounts::hits)
      .def_ro("misses", &CacheCounts::misses);
  nb::class_<PreparedCall>(module, "PreparedCall", "One implementation, made ready for one layout of the operands.")
      .def("__call__", run_prepared, nb::sig("def __call__(self, *inputs: object, **keywords: object) -> typing.Any"))
      .def_prop_ro("implementation", &PreparedCall::implementation)
      .def_prop_ro("workspace_bytes", &PreparedCall::workspace_bytes);
}

}  // namespace

void bind_operator(nb::module_& module) {
  nb::register_exception_translator(translate_raised);
  bind_reports(module);
  nb::class_<Operator>(module, "Operator", call_slot<Operator, run>())
      .def(nb::init<const Operator&>())
      .def("__init__", construct, "declaration"_a, "infer"_a.none(), "key"_a.none())
      .def("_run", run, nb::sig("def _run(self, inputs: object, keywords: object, /) -> typing.Any"))
      .def("_prepare", prepare, "inputs"_a, "keywords"_a, "device"_a.none())
      .def("_tune", tune)
      .def("_formula", formula, nb::sig("def _formula(self, inputs: object, keywords: object, /) -> typing.Any"))
      .def("_add_callable", add_callable)
      .def("_add_function",
           [](const Operator& op, const std::string& name, const std::string& device, bool preferred,
              const Function& function) { op.add(implementation_of(function, name, device), preferred); })
      .def("infer", infer, nb::sig("def infer(self, *inputs: object, **keywords: object) -> list[Spec]"),
           "The shape and type of each result.")
      .def("remove", &Operator::remove, "name"_a, "Takes away the implementations with this name.")
      .def(
          "implementations",
          [](const Operator& op, std::optional<std::string_view> device) {
            return op.implementations(device.value_or(""));
          },
          "device"_a = nb::none(), R"(The names, in order of preference; for "cpu" or "cuda" alone, if that is given.)")
      .def("clear_cache", &Operator::clear_cache)
      .def_prop_ro("cache_counts", &Operator::cache_counts)
      .def_prop_ro("name", &Operator::name)
      .def_prop_ro("declaration", &Operator::declaration);
  module.def("standard_operators", ops::all, nb::rv_policy::copy);
}

}  // namespace ricci::python
