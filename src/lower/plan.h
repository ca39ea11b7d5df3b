#pragma once
#include "base/target.h"
#include "graph/graph.h"
#include "lower/kernel.h"

namespace ricci {

/// Memory that outlives a kernel.
struct Storage {
  enum class Kind : std::uint8_t {
    argument,
    workspace,  ///< Undefined at the start of a call.
    /// One int32, which starts at 0. A bad subscript stores 1 + a position in `Plan::faults` there.
    status,
  };
  Kind kind;
  int argument = -1;
  Index offset = 0;  ///< Bytes into the workspace; a multiple of 256.
};

/// All that a call does: check the assumptions, take a workspace, and launch the kernels in order,
/// but for any whose grid is empty. No result overlaps an input; the caller sees to that.
struct Plan {
  std::string name;
  Target target;
  std::vector<Argument> arguments;
  std::vector<Symbol> symbols;
  std::vector<Assumption> assumptions;
  std::vector<Storage> storage;
  Index workspace_bytes = 0;
  std::vector<std::string> faults;  ///< Error messages.
  std::vector<Kernel> kernels;
};

}  // namespace ricci
