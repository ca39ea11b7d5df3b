#pragma once
#include <cstddef>
#include <list>
#include <memory>

#include "engine/executor.h"

namespace ricci {

/// The executors that a function's plain calls use. It is bounded, and not thread-safe.
class Repertoire {
 public:
  /// One that serves the signature, which is compiled if need be.
  [[nodiscard]] Executor executor_for(const std::shared_ptr<const Definition>& definition, const Signature& signature);

  /// Takes the place of any that was compiled for the same problem.
  void adopt(Executor executor);

  [[nodiscard]] std::size_t compile_count() const { return compile_count_; }

 private:
  std::list<Executor> executors_;  // The most recently used comes first.
  std::size_t compile_count_ = 0;
};

}  // namespace ricci
