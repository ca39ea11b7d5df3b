#include "lower/operands.h"

#include "base/overloaded.h"

namespace ricci {

using Registers = std::span<const Register>;

Registers registers_read(const Statement& statement) {
  return statement.visit(Overloaded{
      [](const Compute& it) { return Registers(it.operands); },
      [](const Pack& it) { return Registers(it.operands); },
      [](const WarpProduct& it) { return Registers(it.operands); },
      [](const GroupProduct& it) { return Registers(it.operands); },
      [](const Store& it) { return Registers(it.values); },
      [](const LetFromValue& it) { return Registers(&it.value, 1); },
      [](const Shuffle& it) { return Registers(&it.value, 1); },
      [](const auto&) { return Registers(); },
  });
}

Registers registers_written(const Statement& statement) {
  return statement.visit([](const auto& it) {
    if constexpr (requires { it.results; }) {
      return Registers(it.results);
    } else if constexpr (requires { it.result; }) {
      return Registers(&it.result, 1);
    } else {
      return Registers();
    }
  });
}

std::vector<const Block*> blocks_in(const Statement& statement) {
  if (const auto* loop = statement.as<For>()) return {&loop->body};
  if (const auto* branch = statement.as<If>()) return {&branch->then_block, &branch->else_block};
  return {};
}

}  // namespace ricci
