#include "emit/tensor_printer.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/hash.h"
#include "base/overloaded.h"
#include "index/analysis.h"
#include "lower/passes/statements.h"

namespace ricci::emitter {
namespace {

constexpr int warp_threads = 32;
/// Descriptors count in pieces of 16 bytes.
constexpr int piece_elements = 8;

std::string_view in_ptx(DType type) { return type == DType::bfloat16 ? "bf16" : "f16"; }

/// The operands of an `asm` statement. Its outputs must be added first.
class Operands {
 public:
  /// Each gives the placeholder for the instruction.
  std::string output(std::string_view constraint, const std::string& value) { return add(outputs_, constraint, value); }
  std::string input(std::string_view constraint, const std::string& value) { return add(inputs_, constraint, value); }
  /// Likewise for a list, in braces.
  std::string outputs(std::string_view constraint, std::span<const Register> values) {
    return add(outputs_, constraint, values);
  }
  std::string inputs(std::string_view constraint, std::span<const Register> values) {
    return add(inputs_, constraint, values);
  }

  [[nodiscard]] std::string text() const {
    return fmt::format(": {} : {}", fmt::join(outputs_, ", "), fmt::join(inputs_, ", "));
  }

 private:
  std::string add(std::vector<std::string>& list, std::string_view constraint, const std::string& value) {
    list.push_back(fmt::format(R"("{}"({}))", constraint, value));
    return fmt::format("%{}", count_++);
  }
  std::string add(std::vector<std::string>& list, std::string_view constraint, std::span<const Register> values) {
    std::vector<std::string> placeholders;
    for (const Register value : values) placeholders.push_back(add(list, constraint, fmt::format("r{}", value)));
    return fmt::format("{{{}}}", fmt::join(placeholders, ","));
  }

  std::vector<std::string> outputs_;
  std::vector<std::string> inputs_;
  int count_ = 0;
};

/// The high half of a descriptor: the stride between groups of eight rows, and the mode 1, 2 or 3 for rows of 128,
/// 64 or 32 bytes.
std::uint32_t layout_of(const MatrixView& view, const Kernel& kernel) {
  const unsigned mode = 8 - std::countr_zero(static_cast<unsigned>(kernel.buffers[view.buffer].swizzle));
  return static_cast<std::uint32_t>(view.group_stride / piece_elements) | mode << 30U;
}

/// How many of the first statements are products by warp groups that need nothing of one another.
size_t independent_products(std::span<const Statement> statements) {
  std::set<Register> written;
  std::set<Register> used;
  size_t count = 0;
  for (; count < statements.size(); ++count) {
    const auto* product = statements[count].as<GroupProduct>();
    if (product == nullptr ||
        std::ranges::any_of(product->operands, [&](Register it) { return written.contains(it); }) ||
        std::ranges::any_of(product->results, [&](Register it) { return used.contains(it); })) {
      break;
    }
    written.insert_range(product->results);
    used.insert_range(product->results);
    used.insert_range(product->operands);
  }
  return count;
}

}  // namespace

TensorPrinter::TensorPrinter(const Kernel& kernel, const Target& target)
    : Printer(kernel, target), warp_(Index::variable("own warp", ceil_div(kernel.threads(), warp_threads))) {
  for_each_statement(kernel.body, [&](const Statement& statement) {
    if (const auto* product = statement.as<GroupProduct>()) {
      for (const auto& [a, b] : product->steps) viewed_.insert({a.value_or(b).buffer, b.buffer});
    }
    if (const auto* copy = statement.as<AsyncCopy>()) copied_.insert(copy->target);
  });
  knows_warp_ = !viewed_.empty() || kernel.producer_threads > 0;
  if (!viewed_.empty()) find_publishers(kernel.body, false);
}

bool TensorPrinter::find_publishers(const Block& block, bool written) {
  const auto is_viewed = [&](BufferId buffer) { return viewed_.contains(buffer); };
  for (const Statement& statement : block) {
    statement.visit(Overloaded{
        [&](const Store& it) { written = written || is_viewed(it.buffer); },
        [&](const AwaitCopies&) { written = written || std::ranges::any_of(copied_, is_viewed); },
        [&](const Barrier& it) {
          if (std::exchange(written, false)) publishers_.insert(&it);
        },
        [&](const For& it) {
          written = find_publishers(it.body, find_publishers(it.body, written) || written) || written;
        },
        [&](const If& it) {
          const bool in_first = find_publishers(it.then_block, written);
          written = find_publishers(it.else_block, written) || in_first;
        },
        [](const auto&) {},
    });
  }
  return written;
}

Index TensorPrinter::by_warp(const Index& index) const {
  if (!knows_warp_ || in_producer_) return index;
  const Index lane = Index::variable("own lane", warp_threads);
  const Index split = substitute(index, kernel_.thread, warp_ * warp_threads + lane);
  return mentions(split, lane) ? index : split;
}

std::vector<std::string> TensorPrinter::map_parameters() const {
  std::vector<std::string> declarations(kernel_.tensor_maps.size());
  for (size_t at = 0; at < declarations.size(); ++at) {
    declarations[at] = fmt::format("const __grid_constant__ TensorMap map{}", at);
  }
  return declarations;
}

void TensorPrinter::print_roles() {
  declare_storage();
  // Only after a shuffle does the compiler know that a warp's threads agree, and use its uniform registers.
  if (knows_warp_) {
    out_.line("const u32 warp = __shfl_sync(0xffffffffu, threadIdx.x / 32, 0);");
  }
  print_signals();
  if (kernel_.producer_threads == 0) {
    print_consumers();
    return;
  }
  out_.open(fmt::format("if (warp >= {})", kernel_.threads() / warp_threads));
  print_producer();
  out_.close();
  out_.open("else");
  if (kernel_.body_registers > 0) out_.line(fmt::format("take_registers({});", kernel_.body_registers));
  print_consumers();
  out_.close();
}

void TensorPrinter::print_signals() {
  if (kernel_.signals.empty()) return;
  out_.line(fmt::format("const u32 signals = shared_address(shared + {});", kernel_.signals_offset));
  out_.open("if (threadIdx.x == 0)");
  for (size_t at = 0; at < kernel_.tensor_maps.size(); ++at) out_.line(fmt::format("prefetch_map(&map{});", at));
  for (int at = 0; const int arrivals : kernel_.signals) {
    out_.line(fmt::format("start_signal({}, {});", signal_at(at++), arrivals));
  }
  out_.line("publish_writes();");
  out_.close();
  out_.line("__syncthreads();");
}

void TensorPrinter::print_producer() {
  if (kernel_.body_registers > 0) out_.line(fmt::format("keep_registers({});", Kernel::producer_registers));
  out_.open(fmt::format("if (warp == {} && is_elected())", kernel_.threads() / warp_threads));
  in_producer_ = true;
  print_block(kernel_.producer);
  in_producer_ = false;
  out_.close();
}

void TensorPrinter::print_consumers() {
  indices_.define(kernel_.thread, {"threadIdx.x", {DType::uint32}});
  if (knows_warp_ && warp_.atom() != nullptr) indices_.define(warp_, {"warp", {DType::uint32}});
  print_block(kernel_.body);
}

void TensorPrinter::print_block(const Block& block) {
  for (std::span<const Statement> rest = block; !rest.empty();) {
    const size_t products = independent_products(rest);
    if (products > 0) {
      print_products(rest.first(products));
    } else {
      print(rest.front());
    }
    rest = rest.subspan(std::max<size_t>(products, 1));
  }
}

void TensorPrinter::print(const Statement& statement) {
  statement.visit(Overloaded{
      [&](const Let& it) { Printer::print(Let{it.variable, by_warp(it.value)}); },
      [&](const Barrier& it) { print_barrier(it); },
      [&](const Pack& it) {
        const Value pair = call(fmt::format("pair_to_{}", name_of(it.type)), {DType::float32},
                                {read(it.operands[0]), read(it.operands[1])});
        assign(it.result, {pair.text, {DType::uint32}});
      },
      [&](const LoadMatrices& it) { print_matrices(it); },
      [&](const WarpProduct& it) { print_product(it); },
      [&](const TensorCopy& it) { print_copy(it); },
      [&](const Arrive& it) {
        const std::string signal = signal_at(it.signal);
        if (it.follows_loads) out_.line("publish_writes();");
        out_.line(in_producer_ ? fmt::format("arrive_expecting({}, {});", signal, it.bytes)
                               : fmt::format("arrive_as_warp({});", signal));
      },
      [&](const AwaitPhase& it) {
        const std::string signal = signal_at(it.signal);
        out_.line(fmt::format("await_phase({}, {});", signal, indices_.value(it.parity).text));
      },
      [&](const auto&) { Printer::print(statement); },
  });
}

void TensorPrinter::print_barrier(const Barrier& barrier) {
  if (publishers_.contains(&barrier)) out_.line("publish_writes();");
  if (barrier.cluster) {
    out_.line("cluster_barrier();");
    return;
  }
  out_.line(kernel_.producer_threads > 0 ? fmt::format("body_barrier({});", kernel_.threads()) : "__syncthreads();");
}

void TensorPrinter::print_matrices(const LoadMatrices& load) {
  Operands operands;
  const std::string results = operands.outputs("=r", load.results);
  const std::string row = operands.input("r", "shared_address(" + address(load.buffer, load.offset).text + ")");
  declare(load.results);
  out_.line(fmt::format(R"(asm volatile("ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, [{}];" {} : "memory");)",
                        load.results.size(), load.transposed ? ".trans" : "", results, row, operands.text()));
}

void TensorPrinter::print_product(const WarpProduct& product) {
  const std::span<const Register> given = product.operands;
  Operands operands;
  const std::string results = operands.outputs("=f", product.results);
  const std::string a = operands.inputs("r", given.first(4));
  const std::string b = operands.inputs("r", given.subspan(4, 2));
  const std::string c = operands.inputs("f", given.subspan(6));
  declare(product.results);
  out_.line(fmt::format(R"(asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32 {1}, {2}, {3}, {4};" {5});)",
                        in_ptx(product.type), results, a, b, c, operands.text()));
}

std::string TensorPrinter::start_of(const MatrixView& view) {
  const Index elements = by_warp(view.offset) + kernel_.buffers[view.buffer].shared_offset / 2;
  const Index pieces = elements / piece_elements + (view.panel_stride / piece_elements << 16);
  const Index rest = pieces.variable_part();
  const Value& base = indices_.once(mix('m', rest.hash()), [&] {
    return out_.name("matrix", {"piece_number(shared) + " + indices_.value(rest).grouped(), {DType::uint32}});
  });
  return fmt::format("{} + {}", base.text, pieces.offset());
}

/// One `asm` statement holds them all, so that the compiler can put nothing between them.
void TensorPrinter::print_products(std::span<const Statement> statements) {
  Operands operands;
  std::vector<std::string> sums;
  for (const Statement& statement : statements) {
    const GroupProduct& product = *statement.as<GroupProduct>();
    for (size_t at = 0; product.accumulates && at < product.results.size(); ++at) {
      if (product.results[at] != product.operands[at]) assign(product.results[at], read(product.operands[at]));
    }
    declare(product.results);
    sums.push_back(operands.outputs(product.accumulates ? "+f" : "=f", product.results));
  }

  std::vector<std::string> lines;
  const auto describe = [&](std::string_view name, const MatrixView& view) {
    const std::string start = operands.input("r", start_of(view));
    lines.push_back(fmt::format("mov.b64 {}, {{{}, {:#x}}};", name, start, layout_of(view, kernel_)));
  };
  for (size_t at = 0; at < statements.size(); ++at) {
    const GroupProduct& product = *statements[at].as<GroupProduct>();
    auto fragments = std::span(product.operands).subspan(product.accumulates ? product.results.size() : 0);
    for (bool adds = product.accumulates; const auto& [a, b] : product.steps) {
      if (a) describe("a", *a);
      describe("b", b);
      const std::string left = a ? "a" : operands.inputs("r", fragments.first(4));
      if (!a) fragments = fragments.subspan(4);
      lines.push_back(
          fmt::format("wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {2}, {3}, b, {4:d}, 1, 1, {5}{6:d};",
                      2 * product.results.size(), in_ptx(product.type), sums[at], left, adds,
                      a ? fmt::format("{:d}, ", a->transposed) : "", b.transposed));
      adds = true;
    }
  }
  out_.line(R"(asm volatile("{ .reg .b64 a, b; wgmma.fence.sync.aligned;")");
  for (const std::string& line : lines) out_.line(fmt::format(R"(  "{}")", line));
  out_.line(R"(  "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; }")");
  out_.line(fmt::format(R"(  {} : "memory");)", operands.text()));
}

void TensorPrinter::print_copy(const TensorCopy& copy) {
  Operands operands;
  const std::string target = operands.input("r", "shared_address(" + address(copy.target, copy.offset).text + ")");
  const std::string map = operands.input("l", fmt::format("&map{}", copy.map));
  const std::string signal = operands.input("r", signal_at(copy.signal));
  std::vector<std::string> corner;
  for (size_t axis = copy.corner.size(); axis-- > 0;) {
    corner.push_back(operands.input("r", convert(indices_.value(copy.corner[axis]), {DType::int32}).text));
  }
  out_.line(fmt::format(R"(asm volatile("cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes )"
                        R"([{}], [{}, {{{}}}], [{}];" {} : "memory");)",
                        corner.size(), target, map, fmt::join(corner, ", "), signal, operands.text()));
}

std::string TensorPrinter::signal_at(const Index& signal) {
  return "signals + " + convert(indices_.value(signal * 8), {DType::int32}).grouped();
}

}  // namespace ricci::emitter
