// The handler through which XLA runs a function inside a compiled JAX program.
#include <nanobind/stl/string.h>
#include <xla/ffi/api/ffi.h>

#include <bit>
#include <cfenv>
#include <functional>
#include <map>
#include <mutex>
#include <numeric>

#include "base/error.h"
#include "bindings.h"
#include "ricci/function.h"

namespace ricci::python {
namespace {

namespace ffi = xla::ffi;
using Runner = std::function<void(Values, Outputs, Stream)>;

/// Nothing leaves it, since XLA does not say when a program has gone.
class Callees {
 public:
  void add(std::string key, Runner runner) {
    const std::scoped_lock lock(mutex_);
    runners_.emplace(std::move(key), std::move(runner));
  }

  const Runner& operator[](std::string_view key) {
    const std::scoped_lock lock(mutex_);
    const auto found = runners_.find(key);
    if (found == runners_.end()) fail("this program calls a Ricci function that this process has not traced");
    return found->second;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, Runner, std::less<>> runners_;
};

Callees& callees() {
  static auto* const all = new Callees;  // XLA's threads may still run while the process exits.
  return *all;
}

/// XLA's threads flush subnormals to zero.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    fegetmode(&callers_);
    fesetmode(FE_DFL_MODE);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { fesetmode(&callers_); }

 private:
  femode_t callers_{};
};

DType dtype_of(ffi::DataType type) {
  switch (type) {
    case ffi::PRED: return DType::boolean;
    case ffi::U8: return DType::uint8;
    case ffi::U16: return DType::uint16;
    case ffi::U32: return DType::uint32;
    case ffi::U64: return DType::uint64;
    case ffi::S8: return DType::int8;
    case ffi::S16: return DType::int16;
    case ffi::S32: return DType::int32;
    case ffi::S64: return DType::int64;
    case ffi::F16: return DType::float16;
    case ffi::BF16: return DType::bfloat16;
    case ffi::F32: return DType::float32;
    case ffi::F64: return DType::float64;
    default: fail("Ricci lacks XLA's element type {}", static_cast<int>(type));
  }
}

DLTensor tensor_of(const ffi::AnyBuffer& buffer, DLDevice device) {
  const auto shape = buffer.dimensions();
  return {buffer.untyped_data(), device, static_cast<int>(shape.size()), to_dlpack(dtype_of(buffer.element_type())),
          const_cast<std::int64_t*>(shape.begin())};
}

/// `kinds` has a letter for each input: a tensor, or a float, signed or unsigned number whose bits are in `numbers`.
ffi::Error run(DLDevice device, Stream stream, std::string_view callee, std::string_view kinds,
               ffi::Span<const std::uint64_t> numbers, ffi::RemainingArgs buffers, ffi::RemainingRets results) try {
  std::vector<DLTensor> tensors;
  for (std::size_t i = 0; i < buffers.size(); ++i)
    tensors.push_back(tensor_of(*buffers.get<ffi::AnyBuffer>(i), device));
  std::vector<Value> inputs;
  auto tensor = tensors.begin();
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    if (kinds[i] == 't') inputs.emplace_back(*tensor++);
    if (kinds[i] == 'd') inputs.emplace_back(std::bit_cast<double>(numbers[i]));
    if (kinds[i] == 'q') inputs.emplace_back(std::bit_cast<std::int64_t>(numbers[i]));
    if (kinds[i] == 'Q') inputs.emplace_back(numbers[i]);
  }
  const auto allocate = [&](std::size_t position, const DLTensor& wanted) {
    const ffi::AnyBuffer buffer = **results.get<ffi::AnyBuffer>(position);
    const auto bytes =
        std::reduce(wanted.shape, wanted.shape + wanted.ndim, std::size_t{wanted.dtype.bits} / 8, std::multiplies());
    if (bytes != buffer.size_bytes())
      fail("result {} takes {} bytes, but XLA gave it {}", position, bytes, buffer.size_bytes());
    return buffer.untyped_data();
  };
  const DefaultFloatMode keeps_subnormals;
  callees()[callee](inputs, allocate, stream);
  return ffi::Error::Success();
} catch (const std::exception& error) {
  return ffi::Error::InvalidArgument(error.what());
}

template <typename Binding>
auto with_arguments(Binding binding) {
  return std::move(binding)
      .template Attr<std::string_view>("callee")
      .template Attr<std::string_view>("kinds")
      .template Attr<ffi::Span<const std::uint64_t>>("numbers")
      .RemainingArgs()
      .RemainingRets();
}

XLA_FFI_Error* handle_on_cpu(XLA_FFI_CallFrame* frame) {
  static auto* const handler = with_arguments(ffi::Ffi::Bind())
                                   .To([](auto... arguments) { return run({kDLCPU, 0}, nullptr, arguments...); })
                                   .release();
  return handler->Call(frame);
}

XLA_FFI_Error* handle_on_gpu(XLA_FFI_CallFrame* frame) {
  static auto* const handler =
      with_arguments(ffi::Ffi::Bind().Ctx<ffi::DeviceOrdinal>().Ctx<ffi::PlatformStream<Stream>>())
          .To([](std::int32_t device, auto... arguments) { return run({kDLCUDA, device}, arguments...); })
          .release();
  return handler->Call(frame);
}

}  // namespace

void bind_xla(nb::module_& module) {
  module.def("xla_handlers", [] {
    nb::dict handlers;
    handlers["cpu"] = nb::capsule(reinterpret_cast<void*>(handle_on_cpu));
    handlers["CUDA"] = nb::capsule(reinterpret_cast<void*>(handle_on_gpu));
    return nb::typed<nb::dict, nb::str, nb::object>(handlers);
  });
  module.def("add_xla_callee",
             [](std::string key, const Function& function) { callees().add(std::move(key), function); });
  module.def("add_xla_callee",
             [](std::string key, const Executor& executor) { callees().add(std::move(key), executor); });
}

}  // namespace ricci::python
