#include "simulate/cluster.h"

#include <algorithm>
#include <array>

namespace ricci::simulator {

Cluster::Cluster(const Kernel& kernel, const Target& target)
    : kernel_(kernel),
      block_threads_(kernel.threads()),
      warp_threads_(std::min(target.lanes, block_threads_)),
      threads_(block_threads_ * kernel.cluster_size),
      variables_(threads_),
      registers_(kernel.registers.size()) {}

std::vector<Maybe>& Cluster::values_of(Register value) {
  if (registers_[value].empty()) registers_[value].assign(threads_, {{kernel_.registers[value]}, false});
  return registers_[value];
}

Threads Cluster::passing(const Guard& guard) {
  Threads threads = active_;
  for (const Index& test : guard.tests()) {
    std::erase_if(threads, [values = variables_(test)](int thread) { return values[thread] < 0; });
  }
  return threads;
}

Threads Cluster::in_doubt(const Guard& guard, const Index& index) {
  if (!variables_.has_undefined()) return {};
  Threads threads = active_;
  std::vector<Variables::Values> all{variables_(index)};
  for (const Index& test : guard.tests()) {
    const Variables::Values values = all.emplace_back(variables_(test));
    std::erase_if(threads, [&](int thread) { return values[thread] < 0 && values.is_defined(thread); });
  }
  std::erase_if(threads, [&](int thread) {
    return std::ranges::all_of(all, [&](const Variables::Values& values) { return values.is_defined(thread); });
  });
  return threads;
}

void Cluster::require_together(int size, std::string_view group) {
  const int whole = std::max(size, block_threads_);
  for (size_t at = 0; at < active_.size();) {
    thread_ = active_[at];
    const int count = std::min(size, whole - thread_ % whole);
    at += count;
    if (thread_ % whole % size != 0 || at > active_.size() || active_[at - 1] != thread_ + count - 1) {
      fail("it is divergent: only part of a {} gets here", group);
    }
  }
}

void Cluster::execute(const Constant& it) {
  assign(it.result, [&](int) { return Maybe{it.value}; });
}

void Cluster::execute(const Compute& it) {
  std::array<const Maybe*, 4> inputs{};
  std::ranges::transform(it.operands, inputs.begin(), [&](Register value) { return values_of(value).data(); });
  const DType type = kernel_.registers[it.result];
  const size_t arity = it.operands.size();
  assign(it.result, [&](int thread) {
    std::array<Scalar, 4> operands;
    bool defined = true;
    bool decided = false;  // By one operand, whatever the other is.
    for (size_t at = 0; at < arity; ++at) {
      const Maybe& input = inputs[at][thread];
      operands[at] = input.value;
      defined = defined && input.defined;
      decided = decided || (input.defined && it.op == (input.value.bits == 0 ? Op::logical_and : Op::logical_or));
    }
    if (it.op == Op::select && inputs[0][thread].defined) return inputs[operands[0].bits != 0 ? 1 : 2][thread];
    return Maybe{evaluate(it.op, type, std::span(operands).first(arity)), defined || decided};
  });
}

void Cluster::execute(const IndexValue& it) {
  const Variables::Values values = variables_(it.index);
  assign(it.result, [&](int thread) {
    return Maybe{Scalar::integer(values[thread], kernel_.registers[it.result]), values.is_defined(thread)};
  });
}

void Cluster::execute(const Test& it) {
  assign(it.result, [](int) { return Maybe{{DType::boolean, 0}}; });
  for (const int thread : passing(it.guard)) registers_[it.result][thread].value.bits = 1;
  for (const int thread : in_doubt(it.guard, 0)) registers_[it.result][thread].defined = false;
}

void Cluster::execute(const Let& it) {
  define(it.variable, [values = variables_(it.value)](int thread) { return values[thread]; }, in_doubt({}, it.value));
}

void Cluster::execute(const LetFromValue& it) {
  const std::vector<Maybe>& values = values_of(it.value);
  Threads undefined = active_;
  std::erase_if(undefined, [&](int thread) { return values[thread].defined; });
  define(it.variable, [&](int thread) { return values[thread].value.as_integer(); }, undefined);
}

void Cluster::execute(const Shuffle& it) {
  require_together(warp_threads_, "warp");
  const std::vector<Maybe> sent = values_of(it.value);
  assign(it.result, [&](int thread) {
    const int in_block = thread % block_threads_;
    const int source = in_block ^ it.lane_mask;
    return source < block_threads_ ? sent[thread - in_block + source] : Maybe{sent[thread].value, false};
  });
}

}  // namespace ricci::simulator
