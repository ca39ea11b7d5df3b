#pragma once
// The CUDA driver, loaded at run time so that the examples need no toolkit. An application would include <cuda.h>.
#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace example {

template <typename... Arguments>
auto driver_function(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_LAZY);
  void* address = library ? dlsym(library, name) : nullptr;
  if (address == nullptr) throw std::runtime_error(std::string("there is no CUDA driver with ") + name);
  return reinterpret_cast<int (*)(Arguments...)>(address);
}

template <typename... Arguments>
void driver(const char* name, Arguments... arguments) {
  if (const int status = driver_function<Arguments...>(name)(arguments...); status != 0)
    throw std::runtime_error(std::string(name) + " failed with CUDA error " + std::to_string(status));
}

/// Makes the first GPU current, and returns a new stream on it.
inline void* start_gpu() {
  void* context = nullptr;
  void* stream = nullptr;
  driver("cuInit", 0U);
  driver("cuDevicePrimaryCtxRetain", &context, 0);
  driver("cuCtxSetCurrent", context);
  driver("cuStreamCreate", &stream, 0U);
  return stream;
}

}  // namespace example
