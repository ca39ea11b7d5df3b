#pragma once
#include "dispatch/standard/writing.h"

/// The standard operators in the language. Each writes its def for the ranks and the settings of one call.
namespace ricci::formulas {

Formula add(DefWriter& def);
Formula mul(DefWriter& def);
Formula cast(DefWriter& def);
Formula cat(DefWriter& def);
Formula relu(DefWriter& def);
Formula gelu(DefWriter& def);
Formula silu(DefWriter& def);
Formula swiglu(DefWriter& def);

Formula softmax(DefWriter& def);
Formula causal_softmax(DefWriter& def);
Formula layer_norm(DefWriter& def);
Formula rms_norm(DefWriter& def);
Formula add_rms_norm(DefWriter& def);
Formula cross_entropy(DefWriter& def);

Formula rotary_embedding(DefWriter& def);
Formula embedding(DefWriter& def);
Formula reshape_and_cache(DefWriter& def);

Formula gemm(DefWriter& def);
Formula linear(DefWriter& def);
Formula conv2d(DefWriter& def);
Formula attention(DefWriter& def);

}  // namespace ricci::formulas
