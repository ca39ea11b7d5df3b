#pragma once
#include <algorithm>
#include <iterator>

#include "lower/kernel.h"

// Walks over statements. Each takes a `Statement` or a `const Statement`, and looks at that statement alone.

namespace ricci {

template <typename Action>
void for_each_in(auto& field, const Action& action) {
  if constexpr (std::ranges::range<decltype(field)>)
    std::ranges::for_each(field, action);
  else
    action(field);
}

/// The registers that it reads.
void for_each_operand(auto& statement, const auto& action) {
  statement.visit([&](auto& each) {
    if constexpr (requires { each.operands; }) for_each_in(each.operands, action);
    if constexpr (requires { each.values; }) for_each_in(each.values, action);
    if constexpr (requires { each.value + 0; } && !requires { each.value.terms(); }) action(each.value);
  });
}

/// The registers that it writes.
void for_each_result(auto& statement, const auto& action) {
  statement.visit([&](auto& each) {
    if constexpr (requires { each.result; }) action(each.result);
    if constexpr (requires { each.results; }) for_each_in(each.results, action);
  });
}

/// The blocks directly inside it.
void for_each_block(auto& statement, const auto& action) {
  if (auto* loop = statement.template as<For>()) {
    if (loop->prefetch) action(loop->prefetch->fill);
    action(loop->body);
  } else if (auto* branch = statement.template as<If>()) {
    action(branch->then_block);
    action(branch->else_block);
  }
}

/// Its guard, or null.
auto* guard_of(auto& statement) {
  using Pointer =
      std::conditional_t<std::is_const_v<std::remove_reference_t<decltype(statement)>>, const Guard*, Guard*>;
  return statement.visit([](auto& each) -> Pointer {
    if constexpr (requires { each.guard; })
      return &each.guard;
    else
      return nullptr;
  });
}

/// Every statement of a block at any depth, each before those inside it.
void for_each_statement(auto& block, const auto& action) {
  for (auto& statement : block) {
    action(statement);
    for_each_block(statement, [&](auto& inner) { for_each_statement(inner, action); });
  }
}

/// Replaces every block, the innermost first.
void transform_blocks(Block& block, const auto& transform) {
  for (Statement& statement : block)
    for_each_block(statement, [&](Block& inner) { transform_blocks(inner, transform); });
  block = transform(std::move(block));
}

inline void move_to_end(Block& block, Block more) {
  block.insert(block.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
}

}  // namespace ricci
