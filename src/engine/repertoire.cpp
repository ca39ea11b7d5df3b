#include "engine/repertoire.h"

#include <algorithm>
#include <utility>

#include "engine/known_schedules.h"

namespace ricci {
namespace {

constexpr std::size_t capacity = 64;

bool are_same(const Problem& left, const Problem& right) {
  return left.inputs == right.inputs && left.outputs == right.outputs && left.folds == right.folds &&
         left.machine == right.machine;
}

}  // namespace

Executor Repertoire::executor_for(const std::shared_ptr<const Definition>& definition, const Signature& signature) {
  Problem problem(definition, signature);
  const auto known =
      std::ranges::find_if(executors_, [&](const Executor& other) { return are_same(other.state().problem, problem); });
  if (known != executors_.end()) {
    executors_.splice(executors_.begin(), executors_, known);
  } else {
    Schedule schedule = schedule_for(problem);
    adopt(make_executor(std::move(problem), std::move(schedule)));
    ++compile_count_;
  }
  return executors_.front();
}

void Repertoire::adopt(Executor executor) {
  executors_.remove_if(
      [&](const Executor& other) { return are_same(other.state().problem, executor.state().problem); });
  executors_.push_front(std::move(executor));
  if (executors_.size() > capacity) executors_.pop_back();
}

}  // namespace ricci
