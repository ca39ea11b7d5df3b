#include "ricci/cuda_module.h"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "base/error.h"
#include "bindings.h"
#include "call.h"
#include "engine/inline_array.h"
#include "runtime/host_range.h"

namespace ricci::python {
namespace {

using namespace nb::literals;
using Words = std::variant<std::string, std::vector<std::string>>;

std::vector<std::string> listed(const Words& words) {
  const auto* one = std::get_if<std::string>(&words);
  return one ? std::vector{*one} : std::get<1>(words);
}

void compile_module(CudaModule* module, std::string_view source, const Words& options, const Words& exports,
                    const std::optional<std::string>& target) {
  const nb::gil_scoped_release unlocked;
  new (module) CudaModule(source, listed(options), listed(exports), target.value_or(""));
}

nb::tuple as_tuple(nb::handle sequence) { return nb::steal<nb::tuple>(PySequence_Tuple(sequence.ptr())); }

Dim3 sizes_from(nb::handle object, const char* name) {
  std::array<std::int64_t, 3> sizes = {1, 1, 1};
  bool is_valid = false;
  if (is_sequence(object)) {
    const nb::tuple items = as_tuple(object);
    const std::size_t count = items.size();
    is_valid = count >= 1 && count <= sizes.size();
    for (std::size_t at = 0; is_valid && at < count; ++at)
      is_valid = nb::try_cast(nb::handle(PyTuple_GetItem(items.ptr(), at)), sizes[at]);
  } else {
    is_valid = nb::try_cast(object, sizes[0]);
  }
  if (!is_valid) fail("{} must be one to three integers, but is {}", name, nb::repr(object).c_str());
  return {sizes[0], sizes[1], sizes[2]};
}

void launch(const CudaKernel& kernel, nb::handle arguments, nb::handle grid, nb::handle block, std::int64_t shared_mem,
            nb::handle stream) {
  const HostRange range(HostLayer::python);
  if (!is_sequence(arguments)) fail("{}: the arguments must be a list or a tuple", kernel.name());
  const nb::tuple objects = as_tuple(arguments);
  const std::vector<CudaParameter>& parameters = kernel.parameters();
  InlineArray<Operand, 12> operands(objects.size());
  Call call(Call::Purpose::run);
  // A struct's bytes are on the host, so they go last: the first tensor gives the stream.
  for (const bool takes_pointers : {true, false}) {
    for (std::size_t at = 0; at < std::min(operands.size(), parameters.size()); ++at) {
      const CudaParameter& parameter = parameters[at];
      if (parameter.is_pointer != takes_pointers) continue;
      const nb::handle object = PyTuple_GetItem(objects.ptr(), at);
      const bool writes = parameter.is_pointer && !parameter.is_const;
      if (!object.is_none())
        operands[at] = call.view(object, writes ? Call::Access::write : Call::Access::read, parameter.name);
      if (call.tracer())
        fail("{}: {} is traced or requires grad, and a raw kernel has no gradient", kernel.name(), parameter.name);
    }
  }
  const Dim3 blocks = sizes_from(grid, "grid");
  const Dim3 threads = sizes_from(block, "block");
  Stream queue = stream.is_none() ? call.stream() : stream_from(stream);
  const nb::gil_scoped_release unlocked;
  kernel.launch(std::span<const Operand>(operands), blocks, threads, shared_mem, queue);
}

}  // namespace

void* stream_from(nb::handle stream) {
  const nb::object protocol = nb::getattr(stream, "__cuda_stream__", nb::none());
  const nb::object address = protocol.is_none() ? nb::borrow(stream) : nb::object(protocol()[1]);
  if (!PyLong_Check(address.ptr()))
    fail("stream must be a CUDA stream or its address, not {}", nb::repr(stream).c_str());
  void* pointer = PyLong_AsVoidPtr(address.ptr());
  if (PyErr_Occurred()) nb::raise_python_error();
  return pointer;
}

void bind_cuda_module(nb::module_& module) {
  nb::class_<CudaKernel>(module, "CudaKernel", "A kernel of a `CudaModule`, which it keeps alive.")
      .def("launch", launch, "args"_a, "grid"_a, "block"_a, "shared_mem"_a = 0, "stream"_a.none() = nb::none(),
           "Checks the arguments and sizes, and queues the kernel on `stream`, or else on the tensors' current one.")
      .def_prop_ro("name", &CudaKernel::name)
      .def_prop_ro("signature", &CudaKernel::signature, "The parameters' types, as the compiler sees them.")
      .def("__repr__", [](const CudaKernel& kernel) {
        return fmt::format("<ricci.CudaKernel {}({})>", kernel.name(), kernel.signature());
      });

  nb::class_<CudaModule>(module, "CudaModule", "CUDA C++, compiled by NVRTC through the binary cache.")
      .def("__init__", compile_module, "source"_a, "options"_a = nb::tuple(), "exports"_a = nb::tuple(),
           "target"_a = nb::none(),
           R"(`exports` names template instances. A target such as "cuda:sm_90" needs no GPU.)")
      .def("get_kernel", &CudaModule::get_kernel, "name"_a, "signature"_a = nb::none(),
           nb::call_guard<nb::gil_scoped_release>(),
           "A signature names the parameters, and is refused unless it is the kernel's.")
      .def_prop_ro(
          "log", [](const CudaModule& compiled) { return to_text(compiled.log()); }, "NVRTC's warnings.")
      .def_prop_ro(
          "cubin",
          [](const CudaModule& compiled) { return nb::bytes(compiled.cubin().data(), compiled.cubin().size()); })
      .def_prop_ro("was_cached", &CudaModule::was_cached, "Whether the cubin came from the cache.");
}

}  // namespace ricci::python
