#include "emit/registers.h"

#include <algorithm>

#include "base/overloaded.h"
#include "index/analysis.h"
#include "lower/operands.h"

namespace ricci::emitter {
namespace {

void find_outliving(const Block& block, std::vector<bool> declared, std::vector<bool>& outliving) {
  for (const Statement& statement : block) {
    for (const Register value : registers_read(statement)) outliving[value] = outliving[value] || !declared[value];
    for (const Register value : registers_written(statement)) declared[value] = true;
    for (const Block* inner : blocks_in(statement)) find_outliving(*inner, declared, outliving);
  }
}

}  // namespace

std::vector<bool> outliving_registers(const Kernel& kernel) {
  std::vector<bool> outliving(kernel.registers.size());
  find_outliving(kernel.body, outliving, outliving);
  return outliving;
}

Variance::Variance(const Kernel& kernel, int lanes) : registers_(kernel.registers.size()) {
  mark(kernel.thread, lanes > 1);
  while (changed_) {
    changed_ = false;
    spread(kernel.body);
  }
}

bool Variance::varies(const Index& index) const {
  return !variables_.empty() &&
         mentions(index, LeafFilter([this](const Atom& leaf) { return variables_.contains(leaf.hash); }));
}

bool Variance::varies(const Guard& guard) const {
  return std::ranges::any_of(guard.tests(), [this](const Index& test) { return varies(test); });
}

void Variance::spread(const Block& block) {
  for (const Statement& statement : block) {
    const bool reads_varying = std::ranges::any_of(registers_read(statement), [this](Register r) { return varies(r); });
    for (const Register result : registers_written(statement)) mark(result, reads_varying);
    statement.visit(Overloaded{
        [&](const IndexValue& it) { mark(it.result, varies(it.index)); },
        [&](const Test& it) { mark(it.result, varies(it.guard)); },
        [&](const Let& it) { mark(it.variable, varies(it.value)); },
        [&](const LetFromValue& it) { mark(it.variable, reads_varying); },
        [&](const Load& it) {
          for (const Register result : it.results) mark(result, varies(it.offset) || varies(it.guard));
        },
        [](const auto&) {},
    });
    for (const Block* inner : blocks_in(statement)) spread(*inner);
  }
}

void Variance::mark(Register value, bool varying) {
  if (varying && !registers_[value]) changed_ = registers_[value] = true;
}

void Variance::mark(const Index& variable, bool varying) {
  if (varying && variables_.insert(variable.atom()->hash).second) changed_ = true;
}

}  // namespace ricci::emitter
