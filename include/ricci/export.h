#pragma once
#include <filesystem>
#include <string>

#include "ricci/executor.h"

namespace ricci {

/// Writes `name.h` and `name.c` into a folder. They define the C function `name`, which does what the executor does.
/// They build with GCC or Clang, and need neither Ricci nor NVRTC at run time.
void export_c(const Executor& executor, const std::string& name, const std::filesystem::path& folder);

}  // namespace ricci
