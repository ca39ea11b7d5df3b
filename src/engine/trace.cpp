#include "engine/trace.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "base/dtype.h"

namespace ricci {
namespace {

std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    json += c == '"' || c == '\\' || code < ' ' ? fmt::format("\\u{:04x}", code) : std::string(1, c);
  }
  return json + '"';
}

}  // namespace

bool is_switched_on(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::ranges::none_of(std::array{"", "0", "false", "off"},
                                                  [&](const char* off) { return strcasecmp(value, off) == 0; });
}

const bool is_tracing = is_switched_on("RICCI_TRACE");

void trace_call(std::string_view name, std::string_view implementation, DLDevice device, Values inputs,
                bool cache_hit) {
  std::vector<std::string> shapes;
  std::vector<std::string> dtypes;
  for (const Value& input : inputs) {
    const DLTensor* tensor = input.tensor();
    if (tensor == nullptr) continue;
    const std::optional<DType> type = from_dlpack(tensor->dtype);
    shapes.push_back(fmt::format("[{}]", fmt::join(tensor->shape, tensor->shape + tensor->ndim, ",")));
    dtypes.push_back(json_string(type ? name_of(*type) : "other"));
  }
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string line = fmt::format(
      R"({{"operator":{},"device":"{}","implementation":{},"shapes":[{}],"dtypes":[{}],"cache_hit":{},"time":{:.6f}}})"
      "\n",
      json_string(name), device.device_type == kDLCUDA ? fmt::format("cuda:{}", device.device_id) : "cpu",
      json_string(implementation), fmt::join(shapes, ","), fmt::join(dtypes, ","), cache_hit, now.count());
  std::fputs(line.c_str(), stderr);
}

void trace_call(std::string_view name, std::string_view implementation, DLDevice device,
                std::span<const Operand> inputs, bool cache_hit) {
  std::vector<Value> values;
  for (const Operand& input : inputs) {
    if (input.value()) values.push_back(*input.value());
    if (input.list()) values.insert(values.end(), input.list()->begin(), input.list()->end());
  }
  trace_call(name, implementation, device, values, cache_hit);
}

}  // namespace ricci
