#pragma once
#include <optional>
#include <string>

#include "runtime/nvrtc.h"

namespace ricci {

/// Text that changes with the contents of any header that the source may include, however deeply, and when one appears
/// or goes. Nothing, if a macro names a header of the user's, which only the compiler could then find.
[[nodiscard]] std::optional<std::string> headers_key(const CudaSource& source);

/// The options that let a source include CUDA's own headers, where those lie beside NVRTC.
[[nodiscard]] const std::vector<std::string>& toolkit_options();

}  // namespace ricci
