#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/overloaded.h"
#include "emit/simd_printer.h"
#include "index/analysis.h"

namespace ricci::emitter {
namespace {

/// Runs the threads of a block as the lanes of SIMD vectors.
class CPrinter : SimdPrinter {
 public:
  CPrinter(const Kernel& kernel, const Target& target) : SimdPrinter(kernel, target) {}

  std::string run() {
    // Compilers honour `restrict` on parameters only, so the entry point hands its arrays to a typed function.
    std::vector<std::string> typed = parameters();
    typed.emplace_back("u8* __restrict__ shared, i64 begin, i64 end");
    out_.open(fmt::format("static void blocks_of_{}({})", kernel_.name, fmt::join(typed, ", ")));
    define_symbols();
    indices_.define(kernel_.thread, lanes_ == 1 ? literal({}) : by_lane({DType::int32, lanes_}, [](int lane) {
                      return std::to_string(lane);
                    }));
    out_.open("for (i64 block = begin; block < end; ++block)");
    indices_.bind(kernel_.block, {"block", {DType::int64}});
    declare_storage();
    print_block(kernel_.body);
    out_.close();
    out_.close();
    out_.line("");
    print_entry();
    return out_.text();
  }

 private:
  void print_entry() {
    std::string arguments;
    for (int position = 0; const Buffer& buffer : kernel_.buffers) {
      if (buffer.space == Space::parameter) arguments += fmt::format("*({}*)", Type{held_as(buffer.dtype)}.name());
      if (buffer.space != Space::shared) arguments += fmt::format("buffers[{}], ", position++);
    }
    for (size_t at = 0; at < kernel_.symbols.size(); ++at) arguments += fmt::format("symbols[{}], ", at);
    out_.open(fmt::format("void {}(void* const* buffers, const i64* symbols, void* scratch, i64 begin, i64 end)",
                          kernel_.name));
    out_.line(fmt::format("blocks_of_{}({}scratch, begin, end);", kernel_.name, arguments));
    out_.close();
  }

  void print(const Statement& statement) override {
    statement.visit(Overloaded{
        [&](const Load& it) { print_load({it.results, it.buffer, expand(it.offset), expand(it.guard)}); },
        [&](const Store& it) {
          print_store({it.values, it.buffer, expand(it.offset), expand(it.guard), it.merge, it.contended});
        },
        [&](const Shuffle& it) {
          const Value value = read(it.value);
          assign(it.result,
                 value.type.is_vector() ? permute(value, value, [&](int lane) { return lane ^ it.lane_mask; }) : value);
        },
        [&](const Barrier&) {},
        [&](const IndexValue& it) { Printer::print(IndexValue{it.result, expand(it.index)}); },
        [&](const Test& it) { Printer::print(Test{it.result, expand(it.guard)}); },
        [&](const Let& it) {
          if (!variance_.varies(it.variable)) {
            Printer::print(statement);
            return;
          }
          const Index value = expand(it.value);
          inlined_.variables.insert(inlined_.variables.begin(), it.variable);
          inlined_.values.insert(inlined_.values.begin(), value);
        },
        [&](const For&) { in_scope([&] { Printer::print(statement); }); },
        [&](const If& it) { print_branch(it); },
        [&](const auto&) { Printer::print(statement); },
    });
  }

  template <typename Action>
  void in_scope(const Action& action) {
    const Inlined inlined = inlined_;
    const Guard active = active_;
    action();
    inlined_ = inlined;
    active_ = active;
  }

  [[nodiscard]] Index expand(const Index& index) const {
    return inlined_.variables.empty() ? index : substitute(index, inlined_.variables, inlined_.values);
  }

  [[nodiscard]] Guard expand(const Guard& guard) const {
    if (inlined_.variables.empty()) return guard;
    Guard expanded;
    for (const Index& test : guard.tests()) expanded.require(expand(test));
    return expanded;
  }

  /// Where lanes disagree, the arm runs if any of them takes it, and its accesses are masked.
  void print_branch(const If& branch) {
    const Guard guard = expand(branch.guard);
    const Guard varying = varying_part(guard);
    if (!varying.always_holds() && !branch.else_block.empty()) fail("internal error: SIMD lanes cannot take two arms");
    in_scope([&] {
      const bool uniform = varying.always_holds();
      active_.require(varying);
      out_.open("if (" + for_any_lane(uniform ? guard : Guard(guard).require(active_)).text + ")");
      print_block(branch.then_block);
      out_.close();
    });
    if (branch.else_block.empty()) return;
    out_.open("else");
    in_scope([&] { print_block(branch.else_block); });
    out_.close();
  }

  /// Variables that depend on the lane are replaced by their values, so that an offset shows its pattern.
  struct Inlined {
    std::vector<Index> variables;
    std::vector<Index> values;
  } inlined_;
};

}  // namespace

std::string print_c(const Kernel& kernel, const Target& target) { return CPrinter(kernel, target).run(); }

}  // namespace ricci::emitter
