#include "ricci/export.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <gnu/lib-names.h>

#include <string_view>
#include <vector>

#include "base/error.h"
#include "engine/export/c_text.h"
#include "engine/export/launchers.h"
#include "runtime/file.h"

namespace ricci {
namespace exporter {
namespace {

constexpr const char* header_text = R"(/* {def} for {target}, exported by Ricci. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* Returns NULL, or what is wrong. A pointer is to a tensor's first element, and strides are in elements.
 * No result may overlap another tensor.
{arguments} *   workspace: {name}_workspace_bytes(), aligned to 256, for this call alone
{stream} */
{function};

{workspace};
{status}
#ifdef __cplusplus
}}
#endif
)";

constexpr const char* source_text = R"(/* {def} for {target}, exported by Ricci. */
#include "{name}.h"
{index_functions}
static const char* const ricci_faults[] = {{NULL{faults}}};
{definitions}
{workspace} {{
{unused}  return (size_t)({workspace_bytes});
}}

{function} {{
{checks}{statements}}}
)";

std::vector<std::string> texts_of(const std::vector<Index>& indices) {
  std::vector<std::string> texts;
  for (const Index& index : indices) texts.push_back(to_string(index));
  return texts;
}

/// The bytes that a tensor spans, as the arguments of `ricci_meet`.
std::string range_text(const Argument& argument) {
  Index begin = 0;
  Index end = 1;
  Index is_filled = 1;
  for (std::size_t axis = 0; axis < argument.shape.size(); ++axis) {
    const Index reach = (argument.shape[axis] - 1) * argument.strides[axis];
    begin = begin + min(reach, 0);
    end = end + max(reach, 0);
    is_filled = min(is_filled, argument.shape[axis]);
  }
  const Index bytes = is_filled * bytes_of(argument.dtype);
  return fmt::format("{}, {}, {}", variable_of(argument), c_expression(begin * bytes), c_expression(end * bytes));
}

// Of C and C++, since both include the header.
constexpr std::string_view keywords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const const_cast"
    " consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum explicit export"
    " extern false float for friend goto if inline int linux long main mutable namespace new noexcept not not_eq "
    "nullptr"
    " operator or or_eq private protected public register reinterpret_cast requires restrict return short signed sizeof"
    " static static_assert static_cast struct switch template this thread_local throw true try typedef typeid typename"
    " typeof union unix unsigned using virtual void volatile while xor xor_eq ";

/// A function with a name of the C library's would take the calls that were meant for that one.
void check_name(const std::string& name) {
  const auto refuse = [&](std::string_view reason) { fail("cannot export under the name \"{}\": {}", name, reason); };
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
  if (name.empty() || name.find_first_not_of(letters) != std::string::npos || (name[0] >= '0' && name[0] <= '9'))
    refuse("it must be a C identifier");
  static void* const c_library = dlopen(LIBM_SO, RTLD_LAZY);
  if (keywords.contains(' ' + name + ' ') || dlsym(c_library, name.c_str()) != nullptr)
    refuse("C or its library has that name already");
}

class Exporter {
 public:
  Exporter(const Executor& executor, const std::string& name)
      : executor_(executor), plan_(executor.state().routine.outline), name_(name) {
    for (const Symbol& symbol : plan_.symbols) size_parameters_.push_back("int64_t " + c_expression(symbol.symbol));
  }

  [[nodiscard]] std::string header() const {
    std::string arguments;
    for (std::size_t at = 0; at < plan_.arguments.size(); ++at) {
      const Argument& argument = executor_.state().problem.graph.arguments[at];
      if (argument.by_value) continue;
      arguments += fmt::format(" *   {}: {}({}) with strides ({}), aligned to {}\n", variable_of(argument),
                               name_of(argument.dtype), fmt::join(texts_of(argument.shape), ", "),
                               fmt::join(texts_of(argument.strides), ", "), argument.alignment);
    }
    const bool on_gpu = plan_.target.is_gpu();
    const std::string status = fmt::format(
        "\n/* Once the stream has been waited for: NULL, or the subscript that was out of range. Each is told once. "
        "*/\n"
        "const char* {}_status(void);\n",
        name_);
    return fmt::format(
        header_text, fmt::arg("def", plan_.name), fmt::arg("target", plan_.target.name), fmt::arg("name", name_),
        fmt::arg("arguments", arguments),
        fmt::arg("stream",
                 on_gpu ? " *   stream: a CUDA stream of the current context, on which the work is queued\n" : ""),
        fmt::arg("function", function_heading()), fmt::arg("workspace", workspace_heading()),
        fmt::arg("status", on_gpu ? status : ""));
  }

  [[nodiscard]] std::string source() const {
    const Launcher launcher = plan_.target.is_gpu() ? gpu_launcher(executor_, name_) : cpu_launcher(executor_);
    std::string faults;
    for (const std::string& fault : plan_.faults) faults += ", " + c_string(fault);
    std::string unused;
    for (const Symbol& symbol : plan_.symbols) unused += fmt::format("  (void){};\n", c_expression(symbol.symbol));
    return fmt::format(source_text, fmt::arg("def", plan_.name), fmt::arg("target", plan_.target.name),
                       fmt::arg("name", name_), fmt::arg("index_functions", index_functions),
                       fmt::arg("faults", faults), fmt::arg("definitions", launcher.definitions),
                       fmt::arg("workspace", workspace_heading()), fmt::arg("unused", unused),
                       fmt::arg("workspace_bytes", c_expression(plan_.workspace_bytes)),
                       fmt::arg("function", function_heading()), fmt::arg("checks", size_checks() + argument_checks()),
                       fmt::arg("statements", launcher.statements));
  }

 private:
  [[nodiscard]] std::string function_heading() const {
    std::vector<std::string> parameters;
    for (const Argument& argument : plan_.arguments) {
      const bool is_read_only = !argument.result && !argument.by_value;
      parameters.push_back(fmt::format("{}{}{} {}", is_read_only ? "const " : "", c_type(argument.dtype),
                                       argument.by_value ? "" : "*", variable_of(argument)));
    }
    parameters.append_range(size_parameters_);
    return fmt::format("const char* {}({}, void* workspace{})", name_, fmt::join(parameters, ", "),
                       plan_.target.is_gpu() ? ", void* stream" : "");
  }

  [[nodiscard]] std::string workspace_heading() const {
    return fmt::format("size_t {}_workspace_bytes({}{})", name_, fmt::join(size_parameters_, ", "),
                       size_parameters_.empty() ? "void" : "");
  }

  static std::string refusal(const std::string& condition, const std::string& message) {
    return fmt::format("  if ({}) return {};\n", condition, c_string(message));
  }

  [[nodiscard]] std::string size_checks() const {
    std::string checks;
    for (const Symbol& symbol : plan_.symbols) {
      const auto [low, high] = symbol.symbol.bounds();
      checks += refusal(fmt::format("{0} < {1} || {0} > {2}", c_expression(symbol.symbol), c_expression(low), high),
                        fmt::format("{} must be from {} to {}", to_string(symbol.symbol), low, high));
    }
    for (const auto& [test, message] : plan_.assumptions) checks += refusal(c_expression(test) + " < 0", message);
    return checks;
  }

  [[nodiscard]] std::string argument_checks() const {
    std::string checks = refusal(
        fmt::format("{} > 0 && (!workspace || (uintptr_t)workspace % 256)", c_expression(plan_.workspace_bytes)),
        "the workspace is missing, or not aligned to 256 bytes");
    const std::vector<Spec> specs = executor_.state().problem.arguments();
    for (std::size_t at = 0; at < specs.size(); ++at) {
      const Argument& argument = plan_.arguments[at];
      const std::string variable = variable_of(argument);
      if (const auto value = specs[at].value)
        checks +=
            refusal(variable + " != " + c_expression(*value), fmt::format("{} must be {}", argument.name, *value));
      if (argument.by_value) continue;
      checks += refusal(fmt::format("{0} > 0 && (!{1} || (uintptr_t){1} % {2})", c_expression(product(argument.shape)),
                                    variable, argument.alignment),
                        fmt::format("{} is null, or not aligned to {} bytes", argument.name, argument.alignment));
      for (const Argument& other : std::span(plan_.arguments).first(argument.result ? at : 0)) {
        if (other.by_value) continue;
        checks += refusal(fmt::format("ricci_meet({}, {})", range_text(argument), range_text(other)),
                          fmt::format("{} overlaps {}", argument.name, other.name));
      }
    }
    return checks;
  }

  const Executor& executor_;
  const Plan& plan_;
  const std::string& name_;
  std::vector<std::string> size_parameters_;
};

}  // namespace
}  // namespace exporter

void export_c(const Executor& executor, const std::string& name, const std::filesystem::path& folder) {
  exporter::check_name(name);
  const exporter::Exporter exporter(executor, name);
  const std::string source = exporter.source();
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  write_file(folder / (name + ".h"), exporter.header());
  write_file(folder / (name + ".c"), source);
}

}  // namespace ricci
