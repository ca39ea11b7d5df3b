#include "lower/print.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "base/overloaded.h"

namespace ricci {
namespace {

std::string listed(std::span<const Register> registers) { return fmt::format("r{}", fmt::join(registers, ", r")); }

std::string listed(const std::vector<Index>& indices) {
  std::string text;
  for (const Index& index : indices) text += (text.empty() ? "" : ", ") + to_string(index);
  return text;
}

std::string swizzled(int bytes) { return bytes == 0 ? "" : fmt::format(", swizzled in rows of {} bytes", bytes); }

std::string to_string(const MatrixView& view, const Kernel& kernel) {
  return fmt::format("{}[{}; {}{}]", kernel.buffers[view.buffer].name, to_string(view.offset), view.group_stride,
                     view.transposed ? fmt::format(", {} transposed", view.panel_stride) : "");
}

std::string to_string(const GroupProduct& product, const Kernel& kernel) {
  std::span<const Register> operands = product.operands;
  const auto take = [&](size_t count) {
    const auto taken = operands.first(std::min(count, operands.size()));
    operands = operands.subspan(taken.size());
    return "(" + listed(taken) + ")";
  };
  std::vector<std::string> terms;
  if (product.accumulates) terms.push_back(take(product.results.size()));
  for (const auto& [a, b] : product.steps) {
    terms.push_back((a ? to_string(*a, kernel) : take(4)) + " * " + to_string(b, kernel));
  }
  return fmt::format("{} = group product of {}: {}", listed(product.results), name_of(product.type),
                     fmt::join(terms, " + "));
}

std::string suffix(const Guard& guard) { return guard.always_holds() ? "" : " if " + to_string(guard); }

std::string literal(Scalar value) {
  return is_float(value.type) ? fmt::to_string(value.as_real()) : fmt::to_string(value.as_integer());
}

std::string_view assignment(Reducer merge) {
  constexpr std::array<std::string_view, 5> spellings{"=", "+=", "*=", "min=", "max="};
  return spellings.at(static_cast<size_t>(merge));
}

void print(const Block& block, const Kernel& kernel, int depth, std::string& text) {
  const std::string margin(2 * static_cast<size_t>(depth), ' ');
  for (const Statement& statement : block) {
    text += margin + heading_of(statement, kernel) + "\n";
    if (const auto* loop = statement.as<For>()) print(loop->body, kernel, depth + 1, text);
    if (const auto* branch = statement.as<If>()) {
      print(branch->then_block, kernel, depth + 1, text);
      if (!branch->else_block.empty()) text += margin + "else\n";
      print(branch->else_block, kernel, depth + 1, text);
    }
  }
}

std::string to_string(const Buffer& buffer) {
  const std::string typed = fmt::format("{} {}", name_of(buffer.dtype), buffer.name);
  if (buffer.space == Space::parameter) return "parameter " + typed;
  if (buffer.space == Space::shared) {
    return fmt::format("shared {}[{}] at byte {}{}", typed, to_string(buffer.size), buffer.shared_offset,
                       swizzled(buffer.swizzle));
  }
  return fmt::format("{} {}[{}] in storage {}, aligned to {}", buffer.written ? "written" : "read", typed,
                     to_string(buffer.size), buffer.storage, buffer.alignment);
}

std::string to_string(const Storage& storage, const Plan& plan) {
  if (storage.kind == Storage::Kind::argument) return "argument " + plan.arguments[storage.argument].name;
  return storage.kind == Storage::Kind::status ? "status" : "workspace at byte " + to_string(storage.offset);
}

}  // namespace

std::string heading_of(const Statement& statement, const Kernel& kernel) {
  const auto define = [&](Register result, const std::string& value) {
    return fmt::format("{} r{} = {}", name_of(kernel.registers[result]), result, value);
  };
  const auto element = [&](BufferId buffer, const Index& offset) {
    return fmt::format("{}[{}]", kernel.buffers[buffer].name, to_string(offset));
  };
  return statement.visit(Overloaded{
      [&](const Constant& it) { return define(it.result, literal(it.value)); },
      [&](const Compute& it) { return define(it.result, fmt::format("{}({})", name_of(it.op), listed(it.operands))); },
      [&](const IndexValue& it) { return define(it.result, to_string(it.index)); },
      [&](const Test& it) { return define(it.result, to_string(it.guard)); },
      [&](const Let& it) { return fmt::format("let {} = {}", it.variable.name(), to_string(it.value)); },
      [&](const LetFromValue& it) { return fmt::format("let {} = r{}", it.variable.name(), it.value); },
      [&](const Load& it) {
        if (it.results.empty()) return "prefetch " + element(it.buffer, it.offset);
        return fmt::format("{} = {}{}{}{}", listed(it.results), it.packed ? "packed " : "",
                           element(it.buffer, it.offset),
                           it.cluster_rank ? " of block " + to_string(*it.cluster_rank) : "", suffix(it.guard));
      },
      [&](const Store& it) {
        return fmt::format("{}{} {} {}{}", it.contended ? "contended " : "", element(it.buffer, it.offset),
                           assignment(it.merge), listed(it.values), suffix(it.guard));
      },
      [&](const Shuffle& it) { return define(it.result, fmt::format("r{} of lane ^ {}", it.value, it.lane_mask)); },
      [&](const Barrier& it) { return std::string(it.cluster ? "cluster barrier" : "barrier"); },
      [&](const AsyncCopy& it) {
        return fmt::format("copy {} from {} to {}{}", it.elements, element(it.source, it.source_offset),
                           element(it.target, it.target_offset), suffix(it.guard));
      },
      [&](const CommitCopies&) { return std::string("commit copies"); },
      [&](const AwaitCopies& it) { return fmt::format("await all but {} groups of copies", it.pending); },
      [&](const Pack& it) {
        return define(it.result, fmt::format("pack {}({})", name_of(it.type), listed(it.operands)));
      },
      [&](const LoadMatrices& it) {
        return fmt::format("{} = {}matrices at {}", listed(it.results), it.transposed ? "transposed " : "",
                           element(it.buffer, it.offset));
      },
      [&](const WarpProduct& it) {
        return fmt::format("{} = warp product of {}: {}", listed(it.results), name_of(it.type), listed(it.operands));
      },
      [&](const GroupProduct& it) { return to_string(it, kernel); },
      [&](const TensorCopy& it) {
        return fmt::format("copy box ({}) of map {} to {} for signal {}", listed(it.corner), it.map,
                           element(it.target, it.offset), to_string(it.signal));
      },
      [&](const Arrive& it) {
        return fmt::format("arrive at signal {}{}", to_string(it.signal),
                           it.bytes > 0 ? fmt::format(", expecting {} bytes", it.bytes) : "");
      },
      [&](const AwaitPhase& it) {
        return fmt::format("await signal {} past parity {}", to_string(it.signal), to_string(it.parity));
      },
      [&](const For& it) {
        return fmt::format("for {} in {}:{}{}", it.counter.name(), to_string(it.begin), to_string(it.end),
                           it.unroll > 1 ? fmt::format(" unroll {}", it.unroll) : "");
      },
      [&](const If& it) { return "if " + to_string(it.guard); },
  });
}

std::string to_string(const Kernel& kernel) {
  std::string text = fmt::format("kernel {}: {} in 0:{}, {} in 0:{}", kernel.name, kernel.block.name(),
                                 to_string(kernel.block.extent()), kernel.thread.name(), kernel.threads());
  if (kernel.cluster_size > 1) text += fmt::format(", clusters of {}", kernel.cluster_size);
  if (kernel.min_blocks_per_core > 0) text += fmt::format(", {} blocks a core", kernel.min_blocks_per_core);
  if (kernel.shared_bytes > 0) text += fmt::format(", {} shared bytes", kernel.shared_bytes);
  text += "\n";
  for (const Buffer& buffer : kernel.buffers) text += "  " + to_string(buffer) + "\n";
  for (int at = 0; const TensorMap& map : kernel.tensor_maps) {
    text +=
        fmt::format("  map {}: {}({}) with strides ({}) in boxes of ({}){}\n", at++, kernel.buffers[map.buffer].name,
                    listed(map.shape), listed(map.strides), fmt::join(map.box, ", "), swizzled(map.swizzle));
  }
  if (!kernel.signals.empty()) {
    text +=
        fmt::format("  signals of {} arrivals at byte {}\n", fmt::join(kernel.signals, ", "), kernel.signals_offset);
  }
  if (kernel.producer_threads > 0) {
    const std::string left =
        kernel.body_registers > 0 ? fmt::format(", leaving {} registers", kernel.body_registers) : "";
    text += fmt::format("  producer, first of {} threads{}\n", kernel.producer_threads, left);
    print(kernel.producer, kernel, 2, text);
  }
  print(kernel.body, kernel, 1, text);
  return text;
}

std::string to_string(const Plan& plan) {
  std::string text = fmt::format("plan {} for {}\n", plan.name, plan.target.name);
  for (const Symbol& symbol : plan.symbols) {
    text += fmt::format("  {} is {} {} of {}\n", symbol.symbol.name(), symbol.is_stride ? "stride" : "size",
                        symbol.axis, plan.arguments[symbol.argument].name);
  }
  for (const Assumption& assumption : plan.assumptions) text += "  check " + to_string(assumption.test) + " >= 0\n";
  if (plan.workspace_bytes != 0) text += "  workspace of " + to_string(plan.workspace_bytes) + " bytes\n";
  for (size_t at = 0; at < plan.storage.size(); ++at) {
    text += fmt::format("  storage {}: {}\n", at, to_string(plan.storage[at], plan));
  }
  for (size_t at = 0; at < plan.faults.size(); ++at) text += fmt::format("  fault {}: {}\n", at + 1, plan.faults[at]);
  for (const Kernel& kernel : plan.kernels) text += "\n" + to_string(kernel);
  return text;
}

}  // namespace ricci
