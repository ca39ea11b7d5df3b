// The host's time for one warm call that adds two vectors of 256 floats, beside a bare cuLaunchKernel.
// Without a GPU, it times the calls on the CPU.
#include <ricci/ricci.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <iostream>
#include <print>
#include <vector>

#include "support/tensor.h"

namespace {

constexpr int length = 256;

constexpr const char* raw_source = R"(
extern "C" __global__ void add(const float* a, const float* b, float* c) {
  c[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x];
})";

struct Way {
  const char* name;
  std::function<void()> call;
  std::vector<double> microseconds = {};
};

/// The ways take turns. A batch is short enough never to fill the GPU's queue, and is waited for outside its time.
void measure(std::vector<Way>& ways) {
  constexpr int batches = 101;
  constexpr int calls = 200;
  for (int batch = 0; batch < batches; ++batch) {
    for (Way& way : ways) {
      way.call();
      ricci::synchronize();
      const auto start = std::chrono::steady_clock::now();
      for (int call = 0; call < calls; ++call) way.call();
      const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
      way.microseconds.push_back(time.count() / calls);
    }
  }
  for (Way& way : ways) std::ranges::sort(way.microseconds);
  std::println("{:24}{:>10}  more than the first", "", "median us");
  for (const Way& way : ways) {
    const double median = way.microseconds[batches / 2];
    std::println("{:24}{:10.3f}{:+10.3f}", way.name, median, median - ways[0].microseconds[batches / 2]);
  }
}

std::function<void()> bare_launch(const ricci::CudaModule& module, void** parameters, void* stream) {
  void* loaded = nullptr;
  void* kernel = nullptr;
  example::driver("cuModuleLoadData", &loaded, module.cubin().data());
  example::driver("cuModuleGetFunction", &kernel, loaded, "add");
  using Size = unsigned;
  const auto launch = example::driver_function<void*, Size, Size, Size, Size, Size, Size, Size, void*, void**, void**>(
      "cuLaunchKernel");
  return [=] {
    if (launch(kernel, 1, 1, 1, length, 1, 1, 0, stream, parameters, nullptr) != 0)
      throw std::runtime_error("cuLaunchKernel failed");
  };
}

}  // namespace

int main() try {
  const bool has_gpu = ricci::gpu_count() > 0;
  void* stream = has_gpu ? example::start_gpu() : nullptr;
  const example::Tensor memory({3, length}, ricci::DType::float32, {has_gpu ? kDLCUDA : kDLCPU, 0});
  auto* floats = static_cast<float*>(memory.data());
  if (!has_gpu) std::fill_n(floats, 3 * length, 1);
  std::array<void*, 3> addresses = {floats, floats + length, floats + 2 * length};
  std::array<void*, 3> parameters = {static_cast<void*>(addresses.data()), static_cast<void*>(&addresses[1]),
                                     static_cast<void*>(&addresses[2])};
  const auto row = [&](int number) { return memory.strided({length}, {1}, number * length); };
  const std::array rows = {row(0), row(1), row(2)};
  const DLTensor a = rows[0].view();
  const DLTensor b = rows[1].view();
  const DLTensor c = rows[2].view();

  std::vector<Way> ways;
  if (has_gpu) {
    const ricci::CudaModule module(raw_source);
    const ricci::CudaKernel kernel = module.get_kernel("add");
    ways.push_back({"cuLaunchKernel", bare_launch(module, parameters.data(), stream)});
    ways.push_back({"CudaKernel::launch", [=] { kernel.launch({a, b, c}, 1, length, 0, stream); }});
  }
  const ricci::Function add = ricci::define("def add(float(N) A, float(N) B) -> (C) { C(i) = A(i) + B(i) }")["add"];
  const ricci::Executor executor = add.compile({a, b}, {c});
  const ricci::PreparedCall prepared = ricci::ops::add.prepare({a, b}, {c});
  ways.push_back({"Executor::run_unchecked", [&] { executor.run_unchecked(addresses, stream); }});
  ways.push_back({"Executor::run", [&] { executor.run({a, b}, {c}, stream); }});
  ways.push_back({"Function::run", [&] { add.run({a, b}, {c}, stream); }});
  ways.push_back({"PreparedCall::run", [&] { prepared.run({a, b}, {c}, {stream}); }});
  ways.push_back({"ops::add", [&] { ricci::ops::add({a, b}, {c}, {stream}); }});
  measure(ways);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
