#pragma once
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "dispatch/formula.h"
#include "dispatch/schema.h"
#include "engine/frame.h"
#include "engine/key_cache.h"
#include "ricci/operator.h"

namespace ricci {

struct PreparedCall::State {
  State(std::shared_ptr<const Schema> schema, CallLayout layout, std::string implementation,
        std::shared_ptr<const Instance> instance, std::uint64_t generation);

  /// The operands have their defaults filled in, and the layout that this was made for.
  void run(Operands inputs, const Outputs& outputs, const Handle& handle) const;

  std::shared_ptr<const Schema> schema;
  CallLayout layout;
  std::string implementation;
  std::shared_ptr<const Instance> instance;
  std::uint64_t generation;   ///< Of the operator's implementations, when this was chosen.
  const FormulaRun* formula;  ///< Null unless the instance is a Ricci program.

  /// The keys of the calls that have been found to fit.
  mutable KeyCache<bool> fitting_keys{16};

 private:
  void check_workspace(const Handle& handle) const;
  void run_on_separate_tensors(const Invocation& call) const;

  // For a `Frame`: the tensors and numbers that are read, then those that are updated, then the outputs.
  Def names_;
  std::vector<Feed> feeds_;
  std::vector<Slot> slots_;
};

}  // namespace ricci
