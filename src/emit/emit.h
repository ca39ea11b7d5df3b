#pragma once
#include <cstdint>
#include <string>
#include <vector>

#include "lower/plan.h"

namespace ricci {

/// One translation unit that includes no header, with a function under each kernel's name: CUDA C++ or C.
///
/// A CUDA kernel takes the buffers outside shared memory, each a pointer or, in `Space::parameter`, a value of its
/// stored type; then the symbols, as int64; then the tensor maps. Its shared memory is dynamic, and its cluster size is
/// built in. A C kernel is a `CpuEntry`.
[[nodiscard]] std::string emit(const Plan& plan);

/// What the source needs from NVRTC or the C compiler: the architecture, optimisation and rounding.
/// How to link it (`-shared -fPIC`, `-lm`) is left to the caller.
[[nodiscard]] std::vector<std::string> compiler_flags(const Target& target);

/// Runs the blocks `begin:end` of a CPU kernel, in order.
/// `buffers` has the address of each buffer outside shared memory; for `Space::parameter`, that of the value.
/// `scratch` has `Kernel::shared_bytes` that no other thread is using, aligned to `scratch_alignment`.
using CpuEntry = void (*)(void* const* buffers, const std::int64_t* symbols, void* scratch, std::int64_t begin,
                          std::int64_t end);

constexpr std::size_t scratch_alignment = 64;

}  // namespace ricci
