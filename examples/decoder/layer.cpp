// A Llama-style decoder layer from ricci::ops. compare.py gives it its data, checks its result and times PyTorch's.
#include <ricci/ricci.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <print>
#include <string>
#include <vector>

#include "../support/tensor.h"

namespace {

namespace fs = std::filesystem;
namespace ops = ricci::ops;
using example::driver;
using example::Tensor;
using ricci::DType;

/// The last `tokens` of a sequence of `context` are new: either one, or all.
struct Config {
  std::int64_t tokens, context, heads, key_heads, depth, hidden;
  DLDevice device;
  fs::path folder;

  [[nodiscard]] bool is_on_gpu() const { return device.device_type == kDLCUDA; }

  void copy(void* target, const void* source, std::size_t bytes) const {
    if (is_on_gpu()) {
      driver("cuMemcpy", target, source, bytes);
    } else {
      std::memcpy(target, source, bytes);
    }
  }

  [[nodiscard]] Tensor empty(const example::Sizes& shape) const { return {shape, DType::bfloat16, device}; }

  [[nodiscard]] Tensor load(const char* name, const example::Sizes& shape, DType type = DType::bfloat16) const {
    Tensor tensor(shape, type, device);
    std::vector<char> bytes(tensor.bytes());
    if (!std::ifstream(folder / name, std::ios::binary).read(bytes.data(), std::ssize(bytes)))
      throw std::runtime_error("cannot read " + (folder / name).string());
    copy(tensor.data(), bytes.data(), bytes.size());
    return tensor;
  }

  void save(const char* name, const Tensor& tensor) const {
    std::vector<char> bytes(tensor.bytes());
    copy(bytes.data(), tensor.data(), bytes.size());
    if (!std::ofstream(folder / name, std::ios::binary).write(bytes.data(), std::ssize(bytes)).flush())
      throw std::runtime_error("cannot write " + (folder / name).string());
  }
};

struct Layer {
  Config config;
  std::int64_t tokens = config.tokens, heads = config.heads, key_heads = config.key_heads, depth = config.depth;
  std::int64_t width = heads * depth, packed = (heads + 2 * key_heads) * depth, hidden = config.hidden;

  Tensor x = config.load("x", {tokens, width});
  Tensor positions = config.load("positions", {tokens}, DType::int64);
  Tensor cos = config.load("cos", {config.context, depth / 2}, DType::float32);
  Tensor sin = config.load("sin", {config.context, depth / 2}, DType::float32);
  Tensor key_cache = config.load("key_cache", {config.context, key_heads, depth});
  Tensor value_cache = config.load("value_cache", {config.context, key_heads, depth});
  Tensor gain1 = config.load("gain1", {width});
  Tensor gain2 = config.load("gain2", {width});
  Tensor w_qkv = config.load("w_qkv", {packed, width});
  Tensor w_out = config.load("w_out", {width, width});
  Tensor w_gate_up = config.load("w_gate_up", {2 * hidden, width});
  Tensor w_down = config.load("w_down", {width, hidden});

  Tensor normed = config.empty({tokens, width});
  Tensor qkv = config.empty({tokens, packed});
  Tensor turned = config.empty({tokens, heads + key_heads, depth});
  Tensor mixed = config.empty({tokens, width});
  Tensor projected = config.empty({tokens, width});
  Tensor residual = config.empty({tokens, width});
  Tensor gate_up = config.empty({tokens, 2 * hidden});
  Tensor gated = config.empty({tokens, hidden});
  Tensor y = config.empty({tokens, width});

  // Operators take any strides, so nothing is copied to split or transpose it.
  Tensor queries_and_keys = qkv.strided({tokens, heads + key_heads, depth}, {packed, depth, 1});
  Tensor new_values = qkv.strided({tokens, key_heads, depth}, {packed, depth, 1}, (heads + key_heads) * depth);
  Tensor new_keys = turned.strided({tokens, key_heads, depth}, {(heads + key_heads) * depth, depth, 1}, width);
  Tensor queries = turned.strided({heads, tokens, depth}, {depth, (heads + key_heads) * depth, 1});
  Tensor keys = key_cache.strided({key_heads, config.context, depth}, {depth, key_heads * depth, 1});
  Tensor values = value_cache.strided({key_heads, config.context, depth}, {depth, key_heads * depth, 1});
  Tensor mixed_heads = mixed.strided({heads, tokens, depth}, {depth, width, 1});
  Tensor gate = gate_up.strided({tokens, hidden}, {2 * hidden, 1});
  Tensor up = gate_up.strided({tokens, hidden}, {2 * hidden, 1}, hidden);

  using Step = std::function<void(const ricci::Operator&, ricci::Operands, ricci::Values)>;

  /// Gives `step` each operator in turn, with its inputs and its outputs.
  void forward(const Step& step) const {
    constexpr double eps = 1e-5;
    step(ops::rms_norm, {x.view(), gain1.view(), eps}, {normed.view()});
    step(ops::linear, {normed.view(), w_qkv.view()}, {qkv.view()});
    step(ops::rotary_embedding, {queries_and_keys.view(), cos.view(), sin.view(), positions.view()}, {turned.view()});
    step(ops::reshape_and_cache,
         {new_keys.view(), new_values.view(), key_cache.view(), value_cache.view(), positions.view()}, {});
    step(ops::attention, {queries.view(), keys.view(), values.view(), tokens > 1}, {mixed_heads.view()});
    step(ops::linear, {mixed.view(), w_out.view()}, {projected.view()});
    step(ops::add_rms_norm, {projected.view(), x.view(), gain2.view(), eps}, {normed.view(), residual.view()});
    step(ops::linear, {normed.view(), w_gate_up.view()}, {gate_up.view()});
    step(ops::swiglu, {gate.view(), up.view()}, {gated.view()});
    step(ops::gemm, {gated.view(), w_down.view(), residual.view(), {}, {}, false, true}, {y.view()});
  }
};

/// The median of 7 batches of 10 runs, each batch waited for.
double microseconds(const std::function<void()>& run) {
  constexpr int runs = 10;
  std::vector<double> times(7);
  for (double& time : times) {
    ricci::synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int number = 0; number < runs; ++number) run();
    ricci::synchronize();
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / runs;
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// It lasts as long as the process.
void* captured(const std::function<void()>& run, ricci::Stream stream) {
  void* graph = nullptr;
  void* executable = nullptr;
  driver("cuStreamBeginCapture_v2", stream, 0);
  run();
  driver("cuStreamEndCapture", stream, &graph);
  driver("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
  return executable;
}

}  // namespace

int main(int count, char** words) try {
  if (count != 10)
    throw std::runtime_error(
        "usage: decoder_layer FOLDER cpu|cuda TOKENS CONTEXT HEADS KEY_HEADS DEPTH HIDDEN TUNING_SECONDS");
  const auto size = [&](int position) { return std::stol(words[position]); };
  const DLDevice device{std::string(words[2]) == "cuda" ? kDLCUDA : kDLCPU, 0};
  const Config config{size(3), size(4), size(5), size(6), size(7), size(8), device, words[1]};
  ricci::Stream stream = config.is_on_gpu() ? example::start_gpu() : nullptr;
  const Layer layer{config};

  // Each operator is run once as it is reached, so that the next is tuned on real data.
  const double tuning_seconds = std::stod(words[9]);
  std::size_t workspace_bytes = 1;
  layer.forward([&](const ricci::Operator& op, ricci::Operands inputs, ricci::Values outputs) {
    if (tuning_seconds > 0) op.tune(inputs, outputs, {.seconds = tuning_seconds, .stream = stream});
    const ricci::PreparedCall call = op.prepare(inputs, outputs, {.stream = stream});
    workspace_bytes = std::max(workspace_bytes, call.workspace_bytes());
    call.run(inputs, outputs, {.stream = stream});
    const double time = microseconds([&] { call.run(inputs, outputs, {.stream = stream}); });
    std::println(stderr, "  {} ({}): {:.6g} us", op.name(), call.implementation(), time);
  });

  const Tensor workspace({static_cast<std::int64_t>(workspace_bytes)}, DType::uint8, device);
  const ricci::Handle handle{stream, workspace.data(), workspace_bytes};
  const auto run = [&] {
    layer.forward([&](const ricci::Operator& op, ricci::Operands inputs, ricci::Values outputs) {
      op.run(inputs, outputs, handle);
    });
  };
  run();
  std::println("{:.6g}", microseconds(run));
  if (config.is_on_gpu()) {
    void* graph = captured(run, stream);
    driver("cuMemsetD8Async", layer.y.data(), std::uint8_t{0}, layer.y.bytes(),
           stream);  // The graph's result is checked.
    std::println("{:.6g}", microseconds([&] { driver("cuGraphLaunch", graph, stream); }));
  }
  config.save("y", layer.y);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
