#pragma once
#include <vector>

#include "search/model/cost_model.h"

namespace ricci {

/// What the network sees of a GPU kernel. All is relative to the device, so that it carries over to other ones.
[[nodiscard]] std::vector<float> network_inputs(const Features& features, const Estimate& analytic,
                                                const Target& target);

/// The factor by which the analytic time is out, as learned from timings of generated programs.
[[nodiscard]] double learned_factor(std::vector<float> inputs);

}  // namespace ricci
