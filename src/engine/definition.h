#pragma once
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/faults.h"
#include "graph/gradient/gradient.h"
#include "graph/sizes.h"
#include "language/program.h"
#include "ricci/spec.h"

namespace ricci {

/// What a function shares with its executors.
struct Definition {
  Def def;  ///< For a gradient, only a signature.
  Options options;
  std::shared_ptr<const Definition> forward = {};  ///< What it is the gradient of, if anything.
  GradientRequest request = {};
  mutable FaultLog faults = {};

  [[nodiscard]] const std::string& name_of(std::size_t argument) const { return def.tensors[argument].name; }

  /// With no `outputs`, the results are dense.
  [[nodiscard]] Graph graph(std::span<const Spec> inputs, std::span<const Spec> outputs,
                            const SizeLimits& limits = {}) const;

  /// Two keys. Definitions that differ only in their names share the second.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string canonical_text() const;
};

/// The gradient by the named inputs, from cotangents of the named results. No names means all that may be floats.
[[nodiscard]] std::shared_ptr<const Definition> gradient_of(const std::shared_ptr<const Definition>& forward,
                                                            const std::vector<std::string>& inputs,
                                                            const std::vector<std::string>& results);

}  // namespace ricci
