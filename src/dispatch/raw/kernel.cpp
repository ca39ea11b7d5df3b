#include <cmath>
#include <cstdint>
#include <utility>

#include "base/dtype.h"
#include "base/error.h"
#include "base/scalar.h"
#include "dispatch/raw/module.h"
#include "dispatch/raw/signature.h"
#include "engine/frame.h"
#include "engine/trace.h"
#include "runtime/host_range.h"

namespace ricci {
namespace {

/// The number of elements; nothing unless they are dense and in row-major order.
std::optional<std::int64_t> contiguous_count(const DLTensor& tensor) {
  std::int64_t count = 1;
  bool is_contiguous = true;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    is_contiguous &= tensor.strides == nullptr || tensor.shape[axis] == 1 || tensor.strides[axis] == count;
    count *= tensor.shape[axis];
  }
  return is_contiguous || count == 0 ? std::optional(count) : std::nullopt;
}

bool is_on_gpu(const DLTensor& tensor) {
  return tensor.device.device_type == kDLCUDA || tensor.device.device_type == kDLCUDAManaged;
}

/// The values of a launch's parameters, checked against their types.
class Packed {
 public:
  Packed(const CudaKernel::State& kernel, Operands arguments)
      : kernel_(kernel), words_(arguments.size()), addresses_(arguments.size()) {
    if (arguments.size() != kernel.parameters.size()) {
      fail("{} takes {} arguments ({}), but was given {}", kernel.name, kernel.parameters.size(),
           spelling_of(kernel.parameters), arguments.size());
    }
    for (std::size_t at = 0; at < arguments.size(); ++at) {
      const CudaParameter& parameter = kernel.parameters[at];
      addresses_[at] = &words_[at];
      if (parameter.is_pointer) {
        words_[at] = pointer_from(arguments[at], parameter);
      } else if (parameter.dtype) {
        store(arguments[at], parameter, kernel.specs[at], addresses_[at]);
      } else {
        addresses_[at] = struct_from(arguments[at], parameter);
      }
    }
  }

  [[nodiscard]] void** addresses() const { return addresses_.data(); }
  [[nodiscard]] const Gpu& gpu() const { return first_ ? ricci::gpu(ordinal_) : current_gpu(); }

 private:
  [[noreturn]] void refuse(const CudaParameter& parameter, std::string_view problem) const {
    fail("{}: {} ({}) {}", kernel_.name, parameter.name, spelling_of(parameter), problem);
  }

  std::uintptr_t pointer_from(const Operand& argument, const CudaParameter& parameter) {
    if (!argument.is_given()) return 0;
    const DLTensor* tensor = argument.tensor();
    if (tensor == nullptr) refuse(parameter, "must be a tensor");
    if (const std::optional<DType> given = from_dlpack(tensor->dtype); parameter.dtype && given != parameter.dtype)
      refuse(parameter, fmt::format("was given a tensor of {}", given ? name_of(*given) : "another type"));
    if (!is_on_gpu(*tensor)) refuse(parameter, "must be on a GPU, but is on the host");
    if (first_ == nullptr) {
      first_ = &parameter;
      ordinal_ = tensor->device.device_id;
    } else if (tensor->device.device_id != ordinal_) {
      refuse(parameter,
             fmt::format("is on GPU {}, but {} is on GPU {}", tensor->device.device_id, first_->name, ordinal_));
    }
    const std::optional<std::int64_t> count = contiguous_count(*tensor);
    if (!count) refuse(parameter, "must be contiguous, for a kernel is given no strides");
    if (tensor->data == nullptr && count != 0) refuse(parameter, "has no data");
    const auto address = reinterpret_cast<std::uintptr_t>(first_element(*tensor));
    if ((address & (parameter.alignment - 1)) != 0 && count != 0)
      refuse(parameter, fmt::format("must be aligned to {} bytes", parameter.alignment));
    return address;
  }

  void store(const Operand& argument, const CudaParameter& parameter, const Spec& spec, void* address) const {
    const Value* value = argument.value();
    const DLTensor* tensor = argument.tensor();
    if (value == nullptr || value->spec() ||
        (tensor && (tensor->ndim != 0 || tensor->device.device_type != kDLCPU || !from_dlpack(tensor->dtype))))
      refuse(parameter, "must be a number");
    store_number(*value, spec, parameter.name, address);
    if (tensor == nullptr && is_float(spec.dtype) && std::isinf(load_scalar(address, spec.dtype).as_real()) &&
        !std::isinf(argument.number()))
      refuse(parameter, fmt::format("is {}, which does not fit its type", argument.number()));
  }

  [[nodiscard]] void* struct_from(const Operand& argument, const CudaParameter& parameter) const {
    const DLTensor* tensor = argument.tensor();
    if (tensor == nullptr || tensor->device.device_type != kDLCPU || tensor->data == nullptr ||
        std::cmp_not_equal(contiguous_count(*tensor).value_or(0) * tensor->dtype.bits * tensor->dtype.lanes,
                           8 * parameter.bytes))
      refuse(parameter, fmt::format("must be a contiguous host tensor that holds its {} bytes", parameter.bytes));
    return first_element(*tensor);
  }

  static constexpr std::size_t usual_parameters = 32;
  const CudaKernel::State& kernel_;
  InlineArray<std::uint64_t, usual_parameters> words_;
  InlineArray<void*, usual_parameters> addresses_;
  const CudaParameter* first_ = nullptr;  // The first that is given a tensor on a GPU.
  int ordinal_ = 0;
};

std::array<unsigned, 3> checked(const Dim3& sizes, const Dim3& limits, const std::string& kernel, const char* what) {
  const auto check = [&](std::int64_t size, std::int64_t limit, char axis) {
    if (size < 1 || size > limit) fail("{}: {} {} is {}, but must be from 1 to {}", kernel, what, axis, size, limit);
    return static_cast<unsigned>(size);
  };
  return {check(sizes.x, limits.x, 'x'), check(sizes.y, limits.y, 'y'), check(sizes.z, limits.z, 'z')};
}

void check_resources(const std::string& kernel, const Dim3& block, std::int64_t shared_mem, std::int64_t max_threads,
                     std::int64_t max_shared_bytes) {
  if (const std::int64_t threads = block.x * block.y * block.z; threads > max_threads)
    fail("{}: the block has {} threads, but this kernel allows {}", kernel, threads, max_threads);
  if (shared_mem < 0 || shared_mem > max_shared_bytes)
    fail("{}: shared_mem is {}, but must be from 0 to {} bytes", kernel, shared_mem, max_shared_bytes);
}

}  // namespace

const CudaKernel::State::Loaded& CudaKernel::State::on(const Gpu& gpu) const {
  Loaded& kernel = loaded[gpu.ordinal];
  if (is_loaded[gpu.ordinal].load(std::memory_order_acquire)) return kernel;
  const std::scoped_lock lock(mutex);
  if (is_loaded[gpu.ordinal]) return kernel;
  if (module->is_target_named && module->target.sm != gpu.target.sm)
    fail("{} was compiled for {}, but GPU {} is {}", name, module->target.name, gpu.ordinal, gpu.target.name);
  kernel.code = &module->build_for(gpu.target.sm).code;
  kernel.function = kernel.code->kernel(gpu, symbol);
  RICCI_CUDA(cuFuncGetAttribute, &kernel.max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel.function);
  RICCI_CUDA(cuFuncGetAttribute, &kernel.max_shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
             kernel.function);
  is_loaded[gpu.ordinal] = true;
  return kernel;
}

void CudaKernel::launch(Operands arguments, Dim3 grid, Dim3 block, std::int64_t shared_mem, Stream stream) const {
  const std::string& name = state_->name;
  const HostRange range(HostLayer::launch, name.c_str());
  const Packed packed(*state_, arguments);
  constexpr std::int64_t max_threads = 1024;
  const LaunchShape shape{.grid = checked(grid, {INT32_MAX, UINT16_MAX, UINT16_MAX}, name, "grid"),
                          .block = checked(block, {max_threads, max_threads, 64}, name, "block"),
                          .shared_bytes = static_cast<unsigned>(shared_mem)};
  check_resources(name, block, shared_mem, max_threads, state_->module->target.max_shared_bytes);

  const Gpu& gpu = packed.gpu();
  const GpuScope scope(gpu);
  if (is_tracing) trace_call(name, "raw", {kDLCUDA, gpu.ordinal}, arguments, state_->is_loaded[gpu.ordinal]);
  const State::Loaded& kernel = state_->on(gpu);
  check_resources(name, block, shared_mem, kernel.max_threads, kernel.max_shared_bytes);
  kernel.code->note_launch(static_cast<CUstream>(stream));
  ricci::launch(kernel.function, shape, packed.addresses(), static_cast<CUstream>(stream));
}

const std::string& CudaKernel::name() const { return state_->name; }
const std::vector<CudaParameter>& CudaKernel::parameters() const { return state_->parameters; }
std::string CudaKernel::signature() const { return spelling_of(state_->parameters); }

}  // namespace ricci
