#pragma once
#include <string>
#include <string_view>

namespace ricci {

struct Schedule {
  bool operator==(const Schedule&) const = default;
};

[[nodiscard]] std::string to_string(const Schedule& schedule);
[[nodiscard]] Schedule parse_schedule(std::string_view text);

}  // namespace ricci
