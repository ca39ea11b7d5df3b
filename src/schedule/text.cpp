#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "base/error.h"
#include "schedule/schedule.h"

namespace ricci {
namespace {

constexpr int format_version = 1;
constexpr int largest_number = 1 << 20;
constexpr std::array<std::string_view, levels.size()> level_names{"cluster",  "serial", "warp",
                                                                  "register", "lane",   "vector"};

// Each of these names the settings of one kind of line, for printing and for parsing alike.
// `field` takes a setting's word, its value, and the default that goes unsaid.

void for_each_setting(auto& schedule, const auto& field)
  requires requires { schedule.rewrites; }
{
  field("partial", schedule.partial, false);
  field("flatten", schedule.rewrites.flatten, false);
  field("factor", schedule.rewrites.factor, false);
  field("separate", schedule.rewrites.separate, false);
  field("pieces", schedule.rewrites.pieces, false);
  field("repack", schedule.rewrites.repack, false);
  field("split", schedule.rewrites.split, 1);
}

void for_each_setting(auto& split, const auto& field)
  requires requires { split.factors; }
{
  for (size_t level = 0; level < levels.size(); ++level) field(level_names.at(level), split.factors.at(level), 1);
  field("align", split.align, false);
  field("reverse", split.reverse, false);
}

void for_each_setting(auto& nest, const auto& field)
  requires requires { nest.splits; }
{
  field("unroll", nest.unroll, 1);
}

void for_each_setting(auto& staging, const auto& field)
  requires requires { staging.innermost; }
{
  field("at", staging.loop, std::string());
  field("innermost", staging.innermost, -1);
  for_each_setting(staging.nest, field);
}

void for_each_setting(auto& kernel, const auto& field)
  requires requires { kernel.leader; }
{
  for_each_setting(kernel.leader, field);
  field("depth", kernel.depth, 1);
  field("min_blocks", kernel.min_blocks, 0);
  field("one_pass", kernel.one_pass, false);
  field("split_edges", kernel.split_edges, false);
  field("through_shared", kernel.through_shared, false);
  field("early_loads", kernel.early_loads, false);
  field("exclusive", kernel.exclusive, false);
  field("mma", kernel.mma, false);
  field("wgmma", kernel.wgmma, false);
  field("tma", kernel.tma, false);
}

std::string line(std::string_view head, const auto& item) {
  std::string settings;
  for_each_setting(item, [&]<typename Value>(std::string_view word, const Value& value, const Value& unsaid) {
    if (value == unsaid) return;
    settings += fmt::format("{} {}", settings.empty() ? ":" : ",", word);
    if constexpr (!std::is_same_v<Value, bool>) settings += fmt::format(" {}", value);
  });
  return fmt::format("{}{}\n", head, settings);
}

std::string axis_lines(const Nest& nest, std::string_view indent) {
  std::string text;
  for (const Split& split : nest.splits) text += line(fmt::format("{}axis {}", indent, split.axis), split);
  return text;
}

/// The words of one line. Colons and commas only part words.
class Line {
 public:
  Line(std::string_view text, int number) : text_(text), rest_(text.substr(0, text.find('#'))), number_(number) {}

  template <typename... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    fail("schedule, line {}: {}\n  {}", number_, fmt::format(format, std::forward<Args>(args)...), text_);
  }

  std::optional<std::string> next() {
    constexpr std::string_view separators = " \t:,";
    rest_.remove_prefix(std::min(rest_.find_first_not_of(separators), rest_.size()));
    if (rest_.empty()) return std::nullopt;
    std::string word(rest_.substr(0, rest_.find_first_of(separators)));
    rest_.remove_prefix(word.size());
    if (word.contains("\u00a0")) refuse("this line has a non-breaking space; type a plain one");
    return word;
  }

  std::string word(std::string_view what) {
    if (auto found = next()) return *found;
    refuse("expected {}", what);
  }

  int number(std::string_view after, int least) {
    const std::string digits = word(fmt::format("a number after '{}'", after));
    int value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc() || end != digits.data() + digits.size() || value < least || value > largest_number) {
      refuse("'{}' takes a whole number from {} to {}, not '{}'", after, least, largest_number, digits);
    }
    return value;
  }

  void read_settings(auto& item) {
    while (const auto wanted = next()) {
      std::string known;
      bool found = false;
      for_each_setting(item, [&]<typename Value>(std::string_view name, Value& value, const Value& unsaid) {
        known += fmt::format("{}{}", known.empty() ? "" : ", ", name);
        if (name != *wanted) return;
        if (value != unsaid) refuse("'{}' is set twice", name);
        found = true;
        if constexpr (std::is_same_v<Value, bool>)
          value = true;
        else if constexpr (std::is_same_v<Value, int>)
          value = number(name, std::max(unsaid, 0));
        else
          value = word("an axis");
      });
      if (!found) refuse("unknown setting '{}'; this line takes {}", *wanted, known);
    }
  }

 private:
  std::string_view text_;
  std::string_view rest_;
  int number_;
};

class Parser {
 public:
  Schedule parse(std::string_view text) {
    if (text.starts_with("\ufeff")) text.remove_prefix(3);
    for (int number = 1; !text.empty(); ++number) {
      const size_t end = std::min(text.find_first_of("\r\n"), text.size());
      Line line(text.substr(0, end), number);
      text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
      if (const auto keyword = line.next()) read(*keyword, line);
    }
    if (!has_header_) fail("the schedule is empty; it should start with 'schedule {}'", format_version);
    return std::move(schedule_);
  }

 private:
  void read(const std::string& keyword, Line& line) {
    if (!std::exchange(has_header_, true)) {
      if (keyword != "schedule") line.refuse("a schedule starts with 'schedule {}'", format_version);
      const int version = line.number(keyword, 1);
      if (version > format_version)
        line.refuse("format {} is newer than this Ricci's, {}; upgrade Ricci", version, format_version);
      line.read_settings(schedule_);
    } else if (keyword == "kernel") {
      KernelSchedule& kernel = schedule_.kernels.emplace_back(KernelSchedule{{line.word("a tensor")}});
      line.read_settings(kernel);
      nest_ = &kernel.leader;
    } else if (nest_ == nullptr) {
      line.refuse("expected 'kernel', not '{}'", keyword);
    } else if (keyword == "also") {
      nest_ = &schedule_.kernels.back().followers.emplace_back(Nest{line.word("a tensor")});
      line.read_settings(*nest_);
    } else if (keyword == "shared") {
      Staging& staging = schedule_.kernels.back().staged.emplace_back(Staging{{line.word("a tensor")}});
      line.read_settings(staging);
      nest_ = &staging.nest;
    } else if (keyword == "axis") {
      line.read_settings(nest_->splits.emplace_back(Split{line.word("an axis")}));
    } else {
      line.refuse("expected 'kernel', 'also', 'shared' or 'axis', not '{}'", keyword);
    }
  }

  Schedule schedule_;
  Nest* nest_ = nullptr;  // The one that `axis` lines belong to.
  bool has_header_ = false;
};

}  // namespace

std::string to_string(const KernelSchedule& kernel) {
  std::string text = line("kernel " + kernel.leader.tensor, kernel) + axis_lines(kernel.leader, "  ");
  for (const Nest& follower : kernel.followers)
    text += line("  also " + follower.tensor, follower) + axis_lines(follower, "    ");
  for (const Staging& staging : kernel.staged)
    text += line("  shared " + staging.nest.tensor, staging) + axis_lines(staging.nest, "    ");
  return text;
}

std::string to_string(const Schedule& schedule) {
  std::string text = line(fmt::format("schedule {}", format_version), schedule);
  for (const KernelSchedule& kernel : schedule.kernels) text += to_string(kernel);
  return text;
}

Schedule parse_schedule(std::string_view text) { return Parser().parse(text); }

}  // namespace ricci
