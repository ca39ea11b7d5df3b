#pragma once
#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace ricci {

struct CudaSource {
  std::string text;
  std::string file_name = "kernel.cu";        ///< For the log.
  std::vector<std::string> options = {};      ///< They need not name the architecture.
  std::vector<std::string> expressions = {};  ///< Such as "axpy<float>": each is instantiated, and its symbol noted.
};

struct Cubin {
  std::string image;
  std::string log;
  std::vector<std::string> symbols;  ///< One for each of the source's expressions.
};

/// Compiles for a compute capability such as 90, with the features particular to it (sm_90a). It needs no GPU, uses no
/// cache, and may run on many threads at once. An error carries NVRTC's log.
[[nodiscard]] Cubin compile_cuda(const CudaSource& source, int sm, const std::stop_token& stop = {});

struct KernelUsage {
  int registers = 0;
  int spilled_bytes = 0;
};

/// Reads the report that the option "--ptxas-options=-v" adds to the log.
[[nodiscard]] KernelUsage usage_of(const Cubin& cubin, std::string_view kernel);

/// Text that changes with the release of NVRTC. For cache keys.
[[nodiscard]] std::string nvrtc_version();

/// The file that NVRTC was loaded from. CUDA's headers, where they are installed, lie near it.
[[nodiscard]] std::filesystem::path nvrtc_location();

/// NVRTC's first compile in a process is slow, so a thread can get it over with while others search.
void warm_up_nvrtc(int sm);

}  // namespace ricci
