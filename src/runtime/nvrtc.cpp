#include "runtime/nvrtc.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdint>
#include <memory>
#include <mutex>
#include <system_error>

#include "base/error.h"
#include "ricci/environment.h"
#include "runtime/cuda.h"

#define RICCI_NVRTC(name, ...) check_nvrtc(RICCI_IMPORT(nvrtc_symbol, name)(__VA_ARGS__), #name)

namespace ricci {
namespace {

std::mutex path_mutex;
std::string chosen_path;

void* nvrtc_symbol(const char* name) {
  static void* const library = [] {
    const std::scoped_lock lock(path_mutex);
    const std::string path = chosen_path.empty() ? fmt::format("libnvrtc.so.{}", CUDA_VERSION / 1000) : chosen_path;
    void* opened = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (opened == nullptr) fail("cannot load NVRTC ({}): install ricci[cuda] or the CUDA toolkit", dlerror());
    return opened;
  }();
  void* address = dlsym(library, name);
  if (address == nullptr) fail("NVRTC lacks {}: it must be from CUDA {}", name, CUDA_VERSION / 1000);
  return address;
}

void check_nvrtc(nvrtcResult result, const char* call) {
  if (result != NVRTC_SUCCESS) fail("{} failed: {}", call, RICCI_IMPORT(nvrtc_symbol, nvrtcGetErrorString)(result));
}

std::string log_of(nvrtcProgram program) {
  std::size_t size = 0;
  RICCI_NVRTC(nvrtcGetProgramLogSize, program, &size);
  std::string log(size, '\0');
  RICCI_NVRTC(nvrtcGetProgramLog, program, log.data());
  return log.substr(0, log.find('\0'));
}

bool names_architecture(std::string_view option) {
  return option.starts_with("-arch") || option.starts_with("--gpu-architecture");
}

/// The number that stands just before the first `unit` in `text`, or 0.
int number_before(std::string_view text, std::string_view unit) {
  const std::size_t end = text.find(unit);
  int number = 0;
  if (end != std::string_view::npos)
    std::from_chars(text.data() + text.rfind(' ', end - 1) + 1, text.data() + end, number);
  return number;
}

}  // namespace

void set_nvrtc_path(const std::filesystem::path& library) {
  const std::scoped_lock lock(path_mutex);
  chosen_path = library;
}

Cubin compile_cuda(const CudaSource& source, int sm, const std::stop_token& stop) {
  nvrtcProgram program = nullptr;
  RICCI_NVRTC(nvrtcCreateProgram, &program, source.text.c_str(), source.file_name.c_str(), 0, nullptr, nullptr);
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(
      &program, RICCI_IMPORT(nvrtc_symbol, nvrtcDestroyProgram));
  for (const std::string& expression : source.expressions)
    RICCI_NVRTC(nvrtcAddNameExpression, program, expression.c_str());
  std::stop_token token = stop;
  const auto is_cancelled = [](void* payload, void*) -> int {
    return static_cast<std::stop_token*>(payload)->stop_requested();
  };
  if (stop.stop_possible()) RICCI_NVRTC(nvrtcSetFlowCallback, program, is_cancelled, &token);

  // NVRTC's own cache would start the driver, after which a forked child could not use it.
  const std::string architecture = fmt::format("--gpu-architecture=sm_{}{}", sm, sm >= 90 ? "a" : "");
  std::vector<const char*> options{"--no-cache"};
  if (std::ranges::none_of(source.options, names_architecture)) options.push_back(architecture.c_str());
  for (const std::string& option : source.options) options.push_back(option.c_str());
  const nvrtcResult result =
      RICCI_IMPORT(nvrtc_symbol, nvrtcCompileProgram)(program, static_cast<int>(options.size()), options.data());

  Cubin cubin{.log = log_of(program)};
  if (result != NVRTC_SUCCESS && !cubin.log.empty()) fail("NVRTC cannot compile {}:\n{}", source.file_name, cubin.log);
  check_nvrtc(result, "nvrtcCompileProgram");
  std::size_t size = 0;
  RICCI_NVRTC(nvrtcGetCUBINSize, program, &size);
  if (size == 0) fail("NVRTC made no cubin of {}: an option asks for another kind of output", source.file_name);
  cubin.image.resize(size);
  RICCI_NVRTC(nvrtcGetCUBIN, program, cubin.image.data());
  for (const std::string& expression : source.expressions) {
    const char* symbol = nullptr;
    RICCI_NVRTC(nvrtcGetLoweredName, program, expression.c_str(), &symbol);
    cubin.symbols.emplace_back(symbol);
  }
  return cubin;
}

void warm_up_nvrtc(int sm) try {
  static std::atomic_flag is_warm;
  if (!is_warm.test_and_set())
    static_cast<void>(compile_cuda({"__global__ void first(float* x) { *x = 1; }", "first.cu", {"-minimal"}}, sm));
} catch (const Error&) {
  return;  // The compile that needs NVRTC will say what is wrong.
}

KernelUsage usage_of(const Cubin& cubin, std::string_view kernel) {
  const std::size_t start = cubin.log.find(fmt::format("Function properties for {}\n", kernel));
  if (start == std::string::npos) return {};
  const std::string_view report = std::string_view(cubin.log).substr(start);
  return {.registers = number_before(report, " registers"),
          .spilled_bytes = number_before(report, " bytes spill stores")};
}

std::string nvrtc_version() {
  int major = 0;
  int minor = 0;
  RICCI_NVRTC(nvrtcVersion, &major, &minor);
  // NVRTC does not tell its patch level. The size does, and unlike a time it is the same in every installation.
  static const std::uintmax_t bytes = [] {
    std::error_code ignored;
    return std::filesystem::file_size(nvrtc_location(), ignored);
  }();
  return fmt::format("{}.{}, {} bytes", major, minor, bytes);
}

std::filesystem::path nvrtc_location() {
  Dl_info library{};
  dladdr(nvrtc_symbol("nvrtcVersion"), &library);
  return library.dli_fname;
}

}  // namespace ricci
