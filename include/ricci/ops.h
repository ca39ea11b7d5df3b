#pragma once
#include "ricci/operator.h"

/// The standard operators. docs/operators.md describes them, and `declaration()` gives each one's operands.
namespace ricci::ops {

extern const Operator& add;
extern const Operator& mul;
extern const Operator& cast;
extern const Operator& cat;
extern const Operator& relu;
extern const Operator& gelu;
extern const Operator& silu;
extern const Operator& swiglu;
extern const Operator& softmax;
extern const Operator& causal_softmax;
extern const Operator& layer_norm;
extern const Operator& rms_norm;
extern const Operator& add_rms_norm;
extern const Operator& cross_entropy;
extern const Operator& rotary_embedding;
extern const Operator& embedding;
extern const Operator& reshape_and_cache;
extern const Operator& gemm;
extern const Operator& linear;
extern const Operator& conv2d;
extern const Operator& attention;

[[nodiscard]] const std::vector<Operator>& all();

}  // namespace ricci::ops
