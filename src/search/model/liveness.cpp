#include <ranges>
#include <utility>

#include "lower/passes/statements.h"
#include "search/model/features.h"

namespace ricci {
namespace {

class Liveness {
 public:
  explicit Liveness(const Kernel& kernel) : live_(kernel.registers.size()) {
    for (const DType type : kernel.registers) widths_.push_back(type == DType::boolean ? 0 : (bytes_of(type) + 3) / 4);
    std::vector<int> writes(live_.size());
    for_each_statement(kernel.body, [&](const Statement& statement) {
      for_each_result(statement, [&](Register each) { writes[each] |= statement.as<Constant>() != nullptr ? 1 : 2; });
    });
    for (size_t each = 0; each < writes.size(); ++each)
      widths_[each] *= writes[each] == 1 ? 0 : 1;  // Constants are immediates.
  }

  int most_in(const Block& block) {
    walk(block);
    return most_;
  }

 private:
  void set(Register each, bool is_live) {
    count_ += (static_cast<int>(is_live) - live_[each]) * widths_[each];
    live_[each] = static_cast<char>(is_live);
  }

  void include(const std::vector<char>& others) {
    for (Register each = 0; each < std::ssize(others); ++each) {
      if (others[each] != 0) set(each, true);
    }
  }

  void walk(const Block& block) {
    for (const Statement& statement : std::views::reverse(block)) {
      if (const auto* loop = statement.as<For>()) {
        hold_through(loop->body);
        hold_through(loop->body);  // What a step needs is live all through the step before.
      } else if (const auto* branch = statement.as<If>()) {
        walk_both(*branch);
      } else {
        for_each_result(statement, [&](Register each) { set(each, false); });
        for_each_operand(statement, [&](Register each) { set(each, true); });
        most_ = std::max(most_, count_);
      }
    }
  }

  void hold_through(const Block& body) {
    const std::vector<char> needed = live_;
    walk(body);
    include(needed);
  }

  void walk_both(const If& branch) {
    if (branch.else_block.empty() || branch.then_block.empty()) {
      walk(branch.then_block);
      return;
    }
    const std::vector<char> after = live_;
    const int count = count_;
    walk(branch.else_block);
    const std::vector<char> for_else = std::exchange(live_, after);
    count_ = count;
    walk(branch.then_block);
    include(for_else);
  }

  std::vector<int> widths_;
  std::vector<char> live_;
  int count_ = 0;
  int most_ = 0;
};

}  // namespace

int live_registers(const Kernel& kernel) { return Liveness(kernel).most_in(kernel.body); }

}  // namespace ricci
