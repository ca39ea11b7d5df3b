#include "emit/registers.h"

#include <algorithm>

#include "base/overloaded.h"
#include "index/analysis.h"
#include "lower/passes/statements.h"

namespace ricci::emitter {
namespace {

void find_outliving(const Block& block, std::vector<bool> declared, std::vector<bool>& outliving) {
  for (const Statement& statement : block) {
    for_each_operand(statement, [&](Register value) { outliving[value] = outliving[value] || !declared[value]; });
    for_each_result(statement, [&](Register value) { declared[value] = true; });
    for_each_block(statement, [&](const Block& inner) { find_outliving(inner, declared, outliving); });
  }
}

}  // namespace

std::vector<bool> outliving_registers(const Kernel& kernel) {
  std::vector<bool> outliving(kernel.registers.size());
  find_outliving(kernel.body, outliving, outliving);
  find_outliving(kernel.producer, std::vector<bool>(outliving.size()), outliving);
  return outliving;
}

Variance::Variance(const Kernel& kernel, int lanes) : registers_(kernel.registers.size()) {
  mark(kernel.thread, lanes > 1);
  while (changed_) {
    changed_ = false;
    for_each_statement(kernel.body, [this](const Statement& statement) { spread(statement); });
  }
}

bool Variance::varies(const Index& index) const {
  return !variables_.empty() &&
         mentions(index, LeafFilter([this](const Atom& leaf) { return variables_.contains(leaf.hash); }));
}

bool Variance::varies(const Guard& guard) const {
  return std::ranges::any_of(guard.tests(), [this](const Index& test) { return varies(test); });
}

void Variance::spread(const Statement& statement) {
  bool varying = statement.visit(Overloaded{
      [&](const IndexValue& it) { return varies(it.index); },
      [&](const Test& it) { return varies(it.guard); },
      [&](const Let& it) { return varies(it.value); },
      [&](const Load& it) { return varies(it.offset) || varies(it.guard); },
      [](const auto&) { return false; },
  });
  for_each_operand(statement, [&](Register value) { varying = varying || varies(value); });
  for_each_result(statement, [&](Register result) { mark(result, varying); });
  if (const auto* let = statement.as<Let>()) mark(let->variable, varying);
  if (const auto* let = statement.as<LetFromValue>()) mark(let->variable, varying);
}

void Variance::mark(Register value, bool varying) {
  if (varying && !registers_[value]) changed_ = registers_[value] = true;
}

void Variance::mark(const Index& variable, bool varying) {
  if (varying && variables_.insert(variable.atom()->hash).second) changed_ = true;
}

}  // namespace ricci::emitter
