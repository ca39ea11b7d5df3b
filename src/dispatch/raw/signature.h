#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "ricci/cuda_module.h"

namespace ricci {

/// Source to put after the user's. The symbol of `probe_of(kernel)` then spells out that kernel's parameters.
extern const std::string_view probe_source;
[[nodiscard]] std::string probe_of(std::string_view kernel);
[[nodiscard]] std::vector<CudaParameter> parameters_from_probe(const std::string& symbol);

/// Throws unless the signature declares these parameters, which then take their names from it.
void apply_signature(std::string_view signature, const std::string& kernel, std::vector<CudaParameter>& parameters);

/// As in "const float*".
[[nodiscard]] std::string spelling_of(const CudaParameter& parameter);
[[nodiscard]] std::string spelling_of(const std::vector<CudaParameter>& parameters);

/// A symbol as C++ spells it.
[[nodiscard]] std::string demangled(const std::string& symbol);

}  // namespace ricci
