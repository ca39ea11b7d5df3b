#pragma once
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/target.h"
#include "engine/definition.h"
#include "engine/device.h"
#include "graph/graph.h"
#include "language/program.h"
#include "ricci/value.h"

namespace ricci {

/// All about a call's arguments but their contents and addresses.
struct Signature {
  std::vector<Spec> inputs;
  std::vector<Spec> outputs;            ///< None where Ricci allocates them.
  std::optional<DLDevice> device = {};  ///< Absent where there are only specs and numbers.
  SizeLimits limits = {};               ///< On dynamic sizes. The search plans for the limit.
};

/// Throws unless there is one value for each input and, if `outputs_given`, for each result.
void check_counts(const Def& def, Values inputs, Values outputs, bool outputs_given);

/// Throws if any value is only a spec.
void require_data(const Def& def, Values inputs, Values outputs);

/// A tensor of rank 0 on the host counts as a plain number. `stream` may still be writing one on a GPU.
[[nodiscard]] Signature signature_of(const Def& def, Values inputs, Values outputs, Stream stream = nullptr);

/// The value of an integer scalar input. If it is on a GPU, this waits for the stream.
[[nodiscard]] std::int64_t integer_value(const Value& value, const std::string& name, Stream stream);

/// A def, bound to a layout of its arguments and to a target: all that a schedule is chosen for.
struct Problem {
  Problem(std::shared_ptr<const Definition> definition, const Signature& signature,
          const std::string& target_name = {});

  std::shared_ptr<const Definition> definition;
  Target target;
  std::string machine;  ///< The target's name, and the GPU's model or the CPU's threads where they are known.
  Graph graph;
  std::vector<Spec> inputs;   ///< A plain number has the type of its parameter.
  std::vector<Spec> outputs;  ///< Given or inferred.
  SizeLimits limits;
  bool folds = false;  ///< It reads what the caller's outputs held.

  [[nodiscard]] std::vector<Spec> arguments() const;
  /// The arguments and options as text, the same whatever things are named.
  [[nodiscard]] std::string layout() const;
};

/// Whether giving the outputs, as opposed to having them allocated, can change the results.
[[nodiscard]] bool reads_old_contents(const Def& def);

}  // namespace ricci
