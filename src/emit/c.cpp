#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/overloaded.h"
#include "emit/printer.h"
#include "index/analysis.h"

namespace ricci::emitter {
namespace {

/// Runs the threads of a block as the lanes of SIMD vectors.
class CPrinter : Printer {
 public:
  CPrinter(const Kernel& kernel, const Target& target) : Printer(kernel, target) {}

  std::string run() {
    // Compilers honour `restrict` on parameters only, so the entry point hands its arrays to a typed function.
    std::vector<std::string> typed = parameters();
    typed.emplace_back("u8* __restrict__ shared, i64 begin, i64 end");
    out_.open(fmt::format("static void blocks_of_{}({})", kernel_.name, fmt::join(typed, ", ")));
    define_symbols();
    indices_.define(kernel_.thread, lanes_ == 1 ? literal({}) : lane_constant(kernel_.thread));
    out_.open("for (i64 block = begin; block < end; ++block)");
    indices_.bind(kernel_.block, {"block", {DType::int64}});
    print_body();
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
        [&](const Load& it) { assign(it.results.front(), load(it.buffer, expand(it.offset), expand(it.guard))); },
        [&](const Store& it) { print_store(it); },
        [&](const Shuffle& it) { assign(it.result, shuffle(read(it.value), it.lane_mask)); },
        [&](const Barrier&) {},
        [&](const IndexValue& it) { Printer::print(IndexValue{it.result, expand(it.index)}); },
        [&](const Test& it) { Printer::print(Test{it.result, expand(it.guard)}); },
        [&](const Let& it) {
          if (!variance_.varies(it.variable)) return Printer::print(statement);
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

  struct Tests {
    Guard uniform;
    Guard varying;
  };

  [[nodiscard]] Tests split(const Guard& guard) const {
    Tests tests;
    for (const Index& test : guard.tests()) {
      (indices_.parts_of(test).varying == 0 ? tests.uniform : tests.varying).require(test);
    }
    return tests;
  }

  /// Where lanes disagree, the arm runs if any of them takes it, and its accesses are masked.
  void print_branch(const If& branch) {
    const Guard guard = expand(branch.guard);
    const Guard varying = split(guard).varying;
    if (!varying.always_holds() && !branch.else_block.empty()) fail("internal error: SIMD lanes cannot take two arms");
    in_scope([&] {
      const bool uniform = varying.always_holds();
      active_.require(varying);
      const Value holds = indices_.test(uniform ? guard : Guard(guard).require(active_));
      out_.open("if (" + (holds.type.is_vector() ? call("any", holds.type, {holds}) : holds).text + ")");
      print_block(branch.then_block);
      out_.close();
    });
    if (branch.else_block.empty()) return;
    out_.open("else");
    in_scope([&] { print_block(branch.else_block); });
    out_.close();
  }

  /// The lanes' values of an index that mentions the lane alone.
  [[nodiscard]] std::vector<std::int64_t> by_lane(const Index& index) const {
    std::vector<std::int64_t> values;
    for (int lane = 0; lane < lanes_; ++lane) values.push_back(evaluate(index, [lane](const Atom&) { return lane; }));
    return values;
  }

  [[nodiscard]] Value lane_constant(const Index& index) const {
    const Type type{DType::int32, lanes_};
    return {fmt::format("({}){{{}}}", type.name(), fmt::join(by_lane(index), ", ")), type};
  }

  [[nodiscard]] Value shuffle(const Value& value, int lane_mask) const {
    if (!value.type.is_vector()) return value;
    std::vector<std::int64_t> sources = by_lane(kernel_.thread);
    for (std::int64_t& source : sources) source ^= lane_mask;
    return {fmt::format("__builtin_shufflevector({0}, {0}, {1})", value.text, fmt::join(sources, ", ")), value.type};
  }

  [[nodiscard]] Value mask_of(const Guard& guard) { return convert(indices_.test(guard), {DType::boolean, lanes_}); }

  Value load(BufferId buffer, const Index& offset, Guard guard) {
    const Index spread = indices_.parts_of(offset).varying;
    if (spread == 0 && split(guard).varying.always_holds()) return load_element(buffer, offset, guard);

    const DType stored = kernel_.buffers[buffer].dtype;
    const Type held{held_as(stored), lanes_};
    const Value zero = literal({});
    guard.require(active_);
    if (spread == 0) {
      const Value mask = mask_of(guard);
      const Value needed{call("any", mask.type, {mask}).text, {DType::boolean}};
      const Value one = apply(Op::select, held.element, {needed, element(buffer, offset), zero});
      return from_memory(apply(Op::select, held.element, {mask, one, zero}), stored);
    }
    const Value pointer = address(buffer, offset - spread);
    if (spread != kernel_.thread) {
      const Value positions = indices_.value(spread);
      const std::string_view helper = positions.type.element == DType::int32 ? "gather" : "gather_far";
      return from_memory(call(helper, held, {mask_of(guard), pointer, positions}), stored);
    }
    if (guard.always_holds()) return from_memory(call("at", held, {pointer}), stored);
    const Value holds = indices_.test(guard);
    return from_memory(holds.type.is_vector()
                           ? call("load_if", held, {holds, pointer})
                           : apply(Op::select, held.element, {holds, call("at", held, {pointer}), zero}),
                       stored);
  }

  /// The one lane that can pass a guard, as after a reduction over the lanes.
  [[nodiscard]] std::optional<int> only_lane(const Guard& guard) const {
    if (lanes_ == 1) return 0;
    for (const Index& test : guard.tests()) {
      if (test == -kernel_.thread) return 0;
    }
    return std::nullopt;
  }

  static Value lane_of(const Value& value, std::string_view lane) {
    if (!value.type.is_vector()) return value;
    const Value element{fmt::format("{}[{}]", value.grouped(), lane), {value.type.element}};
    return value.type.is_mask() ? Value{element.text + " != 0", element.type} : element;
  }

  void print_store(const Store& store) {
    const Buffer& buffer = kernel_.buffers[store.buffer];
    const Guard guard = expand(store.guard).require(active_);
    const Index offset = expand(store.offset);
    const Index spread = indices_.parts_of(offset).varying;
    const bool atomic = store.contended && store.merge != Reducer::none && buffer.space == Space::global;
    const Value value = read(store.values.front());
    if (spread == kernel_.thread && !atomic) return store_vector(store, offset - spread, guard);

    const std::optional<int> only = only_lane(guard);
    const std::string lane = only ? std::to_string(*only) : "lane";
    const Value position = lane_of(indices_.value(spread), lane);
    const Value place = spread == 0
                            ? element(store.buffer, offset)
                            : Value{address(store.buffer, offset - spread).grouped() + "[" + position.text + "]",
                                    held_type(store.buffer)};
    std::string text = store_element(place, buffer.dtype, lane_of(value, lane), store.merge, atomic);
    if (!guard.always_holds()) text = fmt::format("if ({}) {}", lane_of(indices_.test(guard), lane).text, text);
    out_.line(only ? text : fmt::format("for (int lane = 0; lane < {}; ++lane) {}", lanes_, text));
  }

  void store_vector(const Store& store, const Index& first, const Guard& guard) {
    const DType stored = kernel_.buffers[store.buffer].dtype;
    Value value = convert(read(store.values.front()), {computed(stored), lanes_});
    if (store.merge != Reducer::none) {
      value = apply(merge_op(store.merge), stored, {load(store.buffer, first + kernel_.thread, guard), value});
    }
    const Value held = to_memory(value, stored);
    const Value pointer = address(store.buffer, first);
    if (split(guard).varying.always_holds()) {
      print_if(guard, call("at", held.type, {pointer}).text + " = " + held.text + ";");
    } else {
      out_.line(call("store_if", held.type, {mask_of(guard), pointer, held}).text + ";");
    }
  }

  /// Variables that depend on the lane are replaced by their values, so that an offset shows its pattern.
  struct Inlined {
    std::vector<Index> variables;
    std::vector<Index> values;
  } inlined_;
  Guard active_;  ///< The lanes that take the enclosing branches.
};

}  // namespace

std::string print_c(const Kernel& kernel, const Target& target) { return CPrinter(kernel, target).run(); }

}  // namespace ricci::emitter
