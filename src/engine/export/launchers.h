#pragma once
#include <string>

#include "engine/executor.h"

namespace ricci::exporter {

/// The part of an exported function that depends on the device.
struct Launcher {
  std::string definitions;  ///< They come ahead of the function.
  std::string statements;   ///< They end it. They see its parameters, and `faults`.
};

[[nodiscard]] Launcher cpu_launcher(const Executor& executor);
[[nodiscard]] Launcher gpu_launcher(const Executor& executor, const std::string& name);

/// The name of the variable that holds an argument.
[[nodiscard]] std::string variable_of(const Argument& argument);

}  // namespace ricci::exporter
