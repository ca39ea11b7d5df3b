#include "emit/printer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/hash.h"
#include "base/overloaded.h"
#include "emit/swizzle.h"
#include "lower/print.h"

namespace ricci::emitter {
namespace {

std::uint64_t register_key(Register value) { return mix('r', value); }

}  // namespace

Printer::Printer(const Kernel& kernel, const Target& target)
    : kernel_(kernel),
      target_(target),
      lanes_(target.is_gpu() ? 1 : kernel.threads()),
      variance_(kernel, lanes_),
      indices_(out_, target.is_gpu() ? DType::int32 : DType::int64) {
  for (const Buffer& buffer : kernel.buffers) buffer_names_.push_back(out_.fresh_name(buffer.name));
  for (const Index& symbol : kernel.symbols) symbol_names_.push_back(out_.fresh_name(symbol.name()));
}

std::string Printer::pointer_type(BufferId buffer) const {
  const Buffer& it = kernel_.buffers[buffer];
  return (it.written || it.space == Space::shared ? "" : "const ") + held_type(buffer).name() + "*";
}

std::vector<std::string> Printer::parameters() const {
  std::vector<std::string> declarations;
  for (BufferId id = 0; id < std::ssize(kernel_.buffers); ++id) {
    const Buffer& buffer = kernel_.buffers[id];
    if (buffer.space == Space::shared) continue;
    const bool aliased = std::ranges::any_of(kernel_.buffers, [&](const Buffer& other) {
      return &other != &buffer && other.storage == buffer.storage && (other.written || buffer.written);
    });
    const std::string pointer = pointer_type(id) + (aliased ? "" : " __restrict__");
    declarations.push_back((buffer.space == Space::global ? pointer : held_type(id).name()) + " " + buffer_names_[id]);
  }
  for (const std::string& name : symbol_names_) declarations.push_back("i64 " + name);
  return declarations;
}

void Printer::define_symbols() {
  for (size_t at = 0; at < symbol_names_.size(); ++at) {
    indices_.define(kernel_.symbols[at], {symbol_names_[at], {DType::int64}});
  }
}

void Printer::declare_storage() {
  for (BufferId id = 0; id < std::ssize(kernel_.buffers); ++id) {
    if (kernel_.buffers[id].space != Space::shared) continue;
    out_.line(fmt::format("{0} const {1} = ({0})(shared + {2});", pointer_type(id), buffer_names_[id],
                          kernel_.buffers[id].shared_offset));
  }
  const std::vector<bool> outliving = outliving_registers(kernel_);
  for (Register value = 0; value < std::ssize(outliving); ++value) {
    if (outliving[value]) declare({&value, 1});
  }
}

void Printer::declare(std::span<const Register> values) {
  std::vector<std::string> declarations;
  for (const Register value : values) {
    if (out_.recall(register_key(value)) != nullptr) continue;
    const Value& name = out_.remember(register_key(value), read(value));
    declarations.push_back(name.type.name() + " " + name.text + ";");
  }
  if (!declarations.empty()) out_.line(fmt::to_string(fmt::join(declarations, " ")));
}

void Printer::print_block(const Block& block) {
  for (const Statement& statement : block) print(statement);
}

void Printer::print(const Statement& statement) {
  statement.visit(Overloaded{
      [&](const Constant& it) { assign(it.result, literal(it.value)); },
      [&](const Compute& it) {
        std::vector<Value> operands;
        for (const Register operand : it.operands) operands.push_back(read(operand));
        assign(it.result, emitter::apply(it.op, kernel_.registers[it.result], operands));
      },
      [&](const IndexValue& it) { assign(it.result, indices_.value(it.index)); },
      [&](const Test& it) { assign(it.result, indices_.test(it.guard)); },
      [&](const Let& it) { indices_.define(it.variable, indices_.value(it.value)); },
      [&](const LetFromValue& it) { indices_.define(it.variable, read(it.value)); },
      [&](const For& it) { print_loop(it); },
      [&](const If& it) { print_branch(it); },
      [&](const auto&) { fail("internal error: {} cannot run `{}`", target_.name, heading_of(statement, kernel_)); },
  });
}

void Printer::print_loop(const For& loop) {
  const Type type = fits_32_bits(loop.begin) ? indices_.type_of(loop.end) : Type{DType::int64};
  const Value begin = indices_.value(loop.begin);
  const Value end = indices_.value(loop.end);
  const std::string counter = out_.fresh_name(loop.counter.name());
  out_.line(fmt::format("#pragma {}unroll {}", target_.is_gpu() ? "" : "GCC ", loop.unroll));
  out_.open(fmt::format("for ({0} {1} = {2}; {1} < {3}; ++{1})", type.name(), counter, begin.text, end.text));
  if (indices_.type_of(loop.counter) == type) {
    indices_.bind(loop.counter, {counter, type});
  } else {
    indices_.define(loop.counter, {counter, type});
  }
  print_block(loop.body);
  out_.close();
}

void Printer::print_branch(const If& branch) {
  out_.open("if (" + indices_.test(branch.guard).text + ")");
  print_block(branch.then_block);
  out_.close();
  if (branch.else_block.empty()) return;
  out_.open("else");
  print_block(branch.else_block);
  out_.close();
}

Type Printer::type_of(Register value) const { return {kernel_.registers[value], variance_.varies(value) ? lanes_ : 1}; }

Value Printer::read(Register value) const { return {"r" + std::to_string(value), type_of(value)}; }

void Printer::assign(Register result, const Value& value) {
  const Value place = read(result);
  const bool declared = out_.recall(register_key(result)) != nullptr;
  if (!declared) out_.remember(register_key(result), place);
  out_.line((declared ? "" : place.type.name() + " ") + place.text + " = " + convert(value, place.type).text + ";");
}

std::string Printer::named_pointer(BufferId buffer, std::uint64_t key, const std::function<std::string()>& make) {
  const auto define = [&] {
    const std::string sum = make();
    Value pointer{out_.fresh_name(kernel_.buffers[buffer].name), held_type(buffer)};
    out_.line(fmt::format("{} const {} = {};", pointer_type(buffer), pointer.text, sum));
    return pointer;
  };
  return indices_.once(mix(key, buffer), define).text;
}

std::string Printer::pointer_to(BufferId buffer, const Index& offset) {
  if (offset == 0) return buffer_names_[buffer];
  return named_pointer(buffer, offset.hash(),
                       [&] { return buffer_names_[buffer] + " + " + indices_.value(offset).text; });
}

Printer::Place Printer::place_of(BufferId buffer, const Index& offset) {
  if (kernel_.buffers[buffer].swizzle != 0) return swizzled_place_of(buffer, offset);
  return {pointer_to(buffer, offset.variable_part()), offset.offset()};
}

Printer::Place Printer::swizzled_place_of(BufferId buffer, const Index& offset) {
  const SwizzledOffset parts(kernel_.buffers[buffer], offset);
  if (parts.inner == 0) return {pointer_to(buffer, parts.outer), parts.immediate + parts.flips};
  const auto sum = [&] {
    const Value& swizzled = indices_.once(mix(mix('s', parts.mask), parts.inner.hash()), [&] {
      const Value inner = indices_.value(parts.inner);
      return out_.name("swizzled", {fmt::format("{0} ^ ({0} >> 3 & {1})", inner.grouped(), parts.mask), inner.type});
    });
    const std::string inner = fmt::format("{} + ({} ^ {})", buffer_names_[buffer], swizzled.text, parts.flips);
    return parts.outer == 0 ? inner : inner + " + " + indices_.value(parts.outer).text;
  };
  return {named_pointer(buffer, hash_of(std::array<Index, 3>{parts.inner, parts.flips, parts.outer}), sum),
          parts.immediate};
}

Value Printer::address(BufferId buffer, const Index& offset) {
  const auto [base, distance] = place_of(buffer, offset);
  return {distance == 0 ? base : fmt::format("{} + {}", base, distance), held_type(buffer)};
}

Value Printer::element(BufferId buffer, const Index& offset) {
  if (kernel_.buffers[buffer].space == Space::parameter) return {buffer_names_[buffer], held_type(buffer)};
  const auto [base, distance] = place_of(buffer, offset);
  return {fmt::format("{}[{}]", base, distance), held_type(buffer)};
}

Value Printer::load_element(BufferId buffer, const Index& offset, const Guard& guard) {
  Value held = element(buffer, offset);
  if (!guard.always_holds()) held = apply(Op::select, held.type.element, {indices_.test(guard), held, literal({})});
  return from_memory(held, kernel_.buffers[buffer].dtype);
}

std::string Printer::store_element(const Value& place, DType stored, const Value& value, Reducer merge, bool atomic) {
  if (merge == Reducer::none) return place.text + " = " + to_memory(value, stored).text + ";";
  if (!atomic) {
    const Value merged = apply(merge_op(merge), stored, {from_memory(place, stored), value});
    return store_element(place, stored, merged, Reducer::none, false);
  }
  // Booleans are 0 or 1 in memory, so their sum is their maximum.
  const Op op = stored == DType::boolean && merge == Reducer::sum ? Op::max : merge_op(merge);
  const Value pointer{"&" + place.text, place.type};
  return call(fmt::format("atomic_{}", name_of(op)), place.type, {pointer, to_memory(value, stored)}).text + ";";
}

void Printer::print_if(const Guard& guard, const std::string& text) {
  out_.line(guard.always_holds() ? text : "if (" + indices_.test(guard).text + ") " + text);
}

}  // namespace ricci::emitter
