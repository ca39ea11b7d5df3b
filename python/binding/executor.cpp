#include "ricci/executor.h"

#include <fmt/format.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "call.h"
#include "ricci/export.h"

namespace ricci::python {
namespace {

using namespace nb::literals;

nb::object run(nb::pointer_and_handle<Executor> executor, const nb::args& inputs, nb::handle out) {
  Call call(Call::Purpose::run);
  const Values values = call.view_all(inputs, Call::Access::read, {});
  if (call.tracer()) return call.tracer()->trace(executor.h, inputs, out);
  return call.run(values, out, {},
                  [&](Values given, Outputs outputs, Stream stream) { executor.p->run(given, outputs, stream); });
}

nb::object simulate(const Executor& executor, const nb::args& inputs, nb::handle out) {
  Call call(Call::Purpose::describe);
  return call.run(call.view_all(inputs, Call::Access::read, {}), out, {},
                  [&](Values given, Outputs outputs, Stream) { executor.simulate(given, outputs); });
}

Profile profile(const Executor& executor, const nb::args& inputs) {
  Call call(Call::Purpose::describe);
  const Values values = call.view_all(inputs, Call::Access::read, {});
  const nb::gil_scoped_release unlocked;
  return executor.profile(values, call.stream());
}

void bind_reports(nb::module_& module) {
  nb::class_<KernelInfo>(module, "KernelInfo", "One of an executor's kernels.")
      .def_ro("name", &KernelInfo::name)
      .def_ro("grid", &KernelInfo::grid, "Blocks.")
      .def_ro("block", &KernelInfo::block, "Threads in a block, or SIMD lanes on a CPU.")
      .def_ro("cluster", &KernelInfo::cluster, "Blocks in a cluster.")
      .def_ro("shared_bytes", &KernelInfo::shared_bytes)
      .def_ro("registers", &KernelInfo::registers, "For one thread; 0 on a CPU.")
      .def_ro("spilled_bytes", &KernelInfo::spilled_bytes, "For one thread; 0 on a CPU.")
      .def("__repr__", [](const KernelInfo& kernel) {
        return fmt::format("<kernel {}, grid {}, block {}>", kernel.name, kernel.grid, kernel.block);
      });
  nb::class_<Profile>(module, "Profile", "Median times on the device, without the host's share.")
      .def_ro("seconds", &Profile::seconds)
      .def_ro("kernel_seconds", &Profile::kernel_seconds)
      .def("__repr__", [](const Profile& times) { return fmt::format("<profile, {:.1f} us>", 1e6 * times.seconds); });
}

}  // namespace

void bind_executor(nb::module_& module) {
  bind_reports(module);
  nb::class_<Executor>(module, "Executor",
                       "A function compiled for one layout of its arguments. Immutable and thread-safe.")
      .def("__call__", run, "inputs"_a, "out"_a.none() = nb::none(),
           nb::sig("def __call__(self, *inputs: object, out: object = None) -> typing.Any"),
           "Checks the arguments against those it was compiled for, and runs.")
      .def("simulate", simulate, "inputs"_a, "out"_a.none() = nb::none(),
           nb::sig("def simulate(self, *inputs: object, out: object = None) -> typing.Any"),
           "Runs the kernels on the simulator, whatever the target is. The tensors are on the host.")
      .def("profile", profile, nb::sig("def profile(self, *inputs: object) -> Profile"),
           "Times the kernels on these inputs. The results go to scratch memory.")
      .def("explain", &Executor::explain, "What was fused, where each tensor lives, and what the cost model expects.")
      .def("export", export_c, "name"_a, "folder"_a = ".",
           "Writes `name.h` and `name.c`, which define this as a C function that needs nothing of Ricci.")
      .def_prop_ro("name", &Executor::name)
      .def_prop_ro("target", &Executor::target)
      .def_prop_ro("inputs", &Executor::inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Executor::outputs, nb::rv_policy::copy)
      .def_prop_ro("symbols", &Executor::symbols, "The names of the sizes and strides that are given at call time.")
      .def_prop_ro("kernels", &Executor::kernels, nb::rv_policy::copy)
      .def_prop_ro("workspace_bytes", &Executor::workspace_bytes, "The scratch memory that one call needs.")
      .def_prop_ro("source", &Executor::source, "The generated CUDA or C.")
      .def_prop_ro("schedule", &Executor::schedule, "Text that `Function.compile` takes back.")
      .def("__repr__", [](const Executor& executor) {
        return fmt::format("<ricci.Executor {} for {}>", executor.name(), executor.target());
      });
  module.def("synchronize", synchronize, nb::call_guard<nb::gil_scoped_release>(),
             "Waits for every GPU that Ricci has used, then raises if a kernel met a subscript out of range.");
}

}  // namespace ricci::python
