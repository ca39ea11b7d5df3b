#include "emit/emit.h"

#include "emit/library.h"
#include "emit/printer.h"

namespace ricci {
namespace {

/// GCC can spend minutes threading jumps through a kernel's unrolled guards. Clang refuses the flag that stops it.
constexpr const char* c_preamble = "#ifndef __clang__\n#pragma GCC optimize(\"no-thread-jumps\")\n#endif\n";

}  // namespace

std::string emit(const Plan& plan) {
  const auto print = plan.target.is_gpu() ? emitter::print_cuda : emitter::print_c;
  std::string functions;
  for (const Kernel& kernel : plan.kernels) functions += "\n" + print(kernel, plan.target);
  return (plan.target.is_gpu() ? "" : c_preamble) + emitter::helpers_for(functions, plan.target) + functions;
}

std::vector<std::string> compiler_flags(const Target& target) {
  if (target.is_gpu()) return {"--fmad=false", "-minimal", "--disable-warnings"};
  std::vector<std::string> flags{"-std=gnu11",           "-O2",
                                 "-ffp-contract=off",    "-fno-math-errno",
                                 "-fno-strict-aliasing", "-fno-tree-vectorize",
                                 "-fno-trapping-math",   "-Wno-psabi"};
  if (target.name == "cpu:avx512" || target.name == "cpu:avx2")
    flags.insert(flags.end(), {"-mavx2", "-mfma", "-mf16c"});
  if (target.name == "cpu:avx512") flags.insert(flags.end(), {"-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq"});
  return flags;
}

}  // namespace ricci
