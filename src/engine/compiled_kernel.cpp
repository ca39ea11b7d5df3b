#include "engine/compiled_kernel.h"

#include <fmt/format.h>

#include "runtime/binary_cache.h"

namespace ricci {
namespace {

std::string key_of(const KernelSource& source, const Target& target) {
  return fmt::format("kernel\n{}\n{}\n{}\n{}", target.name, target.is_gpu() ? nvrtc_version() : c_compiler_version(),
                     fmt::join(compiler_flags(target), " "), source.text);
}

}  // namespace

CUfunction CompiledKernel::function(const Gpu& gpu, std::int64_t shared_bytes, int cluster) const {
  if (CUfunction known = functions_[gpu.ordinal].load(std::memory_order_acquire)) return known;
  constexpr std::int64_t default_shared_bytes = 48 << 10;
  constexpr int portable_cluster = 8;
  const bool modest = shared_bytes <= default_shared_bytes && cluster <= portable_cluster;
  return functions_[gpu.ordinal] = gpu_code_.kernel(gpu, name_, modest);
}

CpuEntry CompiledKernel::entry() const {
  if (const CpuEntry known = entry_.load(std::memory_order_acquire)) return known;
  const std::scoped_lock lock(mutex_);
  if (!cpu_code_) cpu_code_.emplace(image_);
  return entry_ = reinterpret_cast<CpuEntry>(cpu_code_->function(name_));
}

SharedKernel compile_kernel(const KernelSource& source, const Target& target, const std::stop_token& stop) {
  std::vector<std::string> flags = compiler_flags(target);
  if (!target.is_gpu()) return std::make_shared<CompiledKernel>(source.name, compile_c(source.text, flags, stop));
  flags.emplace_back("--ptxas-options=-v");
  const Cubin cubin = compile_cuda({source.text, source.name + ".cu", flags}, target.sm, stop);
  return std::make_shared<CompiledKernel>(source.name, cubin.image, usage_of(cubin, source.name));
}

void cache_kernel(const KernelSource& source, const Target& target, const CompiledKernel& kernel) {
  const KernelUsage usage = kernel.usage();
  const std::array parts{kernel.image(), std::to_string(usage.registers), std::to_string(usage.spilled_bytes)};
  store_cached(key_of(source, target), parts);
}

SharedKernel obtain_kernel(const KernelSource& source, const Target& target) {
  if (const auto parts = load_cached(key_of(source, target))) {
    const KernelUsage usage{std::stoi(parts->at(1)), std::stoi(parts->at(2))};
    return std::make_shared<CompiledKernel>(source.name, parts->at(0), usage);
  }
  SharedKernel kernel = compile_kernel(source, target);
  cache_kernel(source, target, *kernel);
  return kernel;
}

}  // namespace ricci
