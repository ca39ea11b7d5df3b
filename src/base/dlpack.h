#pragma once
#include <dlpack/dlpack.h>

#include <optional>

#include "ricci/dtype.h"

namespace ricci {

[[nodiscard]] DLDataType to_dlpack(DType type);
/// Nothing, if the language has no such type.
[[nodiscard]] std::optional<DType> from_dlpack(DLDataType type);

}  // namespace ricci
