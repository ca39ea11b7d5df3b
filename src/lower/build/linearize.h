#pragma once
#include "lower/build/dataflow.h"

namespace ricci {

/// Orders the nodes that the effects need, each just before its first use. It uses up `flow`.
/// Throws if loops that were shared turn out to need each other's results.
void linearize(Dataflow& flow, Kernel& kernel);

}  // namespace ricci
