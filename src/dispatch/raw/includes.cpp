#include "dispatch/raw/includes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/hash.h"
#include "runtime/file.h"

namespace ricci {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view blanks = " \t";

const fs::path& toolkit_headers() {
  static const fs::path folder = fs::weakly_canonical(nvrtc_location().parent_path() / "../include");
  return folder;
}

/// The values of an option that has both spellings, joined to it or following it.
std::vector<std::string> values_of(const std::vector<std::string>& options, std::string_view brief,
                                   std::string_view full) {
  std::vector<std::string> values;
  for (std::size_t at = 0; at < options.size(); ++at) {
    std::string_view option = options[at];
    option.remove_prefix(std::min(option.find_first_not_of(blanks), option.size()));
    if (!option.starts_with(brief) && !option.starts_with(full)) continue;
    const std::size_t start = option.find_first_not_of("= \t", option.starts_with(full) ? full.size() : brief.size());
    if (start != std::string_view::npos) {
      values.emplace_back(option.substr(start));
    } else if (at + 1 < options.size()) {
      values.push_back(options[++at]);
    }
  }
  return values;
}

std::string without_splices(std::string_view text) {
  std::string joined;
  joined.reserve(text.size());
  for (const char c : text) {
    if (c == '\n' && joined.ends_with('\\')) {
      joined.pop_back();
    } else if (c != '\r') {
      joined += c;
    }
  }
  return joined;
}

/// Follows every `#include` and `__has_include`, under any condition, to every file that it could mean.
class HeaderScan {
 public:
  explicit HeaderScan(const CudaSource& source) : folders_(values_of(source.options, "-I", "--include-path")) {
    for (const std::string& name : values_of(source.options, "-include", "--pre-include")) follow(name, ".");
    scan(source.text, ".");
  }

  [[nodiscard]] std::optional<std::string> key() const { return is_complete_ ? std::optional(key_) : std::nullopt; }

 private:
  void scan(std::string_view spliced, const fs::path& folder) {
    const std::string joined = without_splices(spliced);
    const std::string_view text = joined;
    constexpr std::string_view keyword = "include";
    for (std::size_t at = text.find(keyword, 1); at != std::string_view::npos; at = text.find(keyword, at + 1)) {
      const std::string_view before = text.substr(0, text.find_last_not_of(blanks, at - 1) + 1);
      if (!before.ends_with('#') && !before.ends_with("__has_") && !before.ends_with("*/")) continue;
      std::string_view rest = text.substr(at + keyword.size());
      if (rest.starts_with("_next")) rest.remove_prefix(std::string_view("_next").size());
      rest.remove_prefix(std::min(rest.find_first_not_of("( \t"), rest.size()));
      if (rest.starts_with('"') || rest.starts_with('<')) {
        follow(rest.substr(1, rest.find_first_of(rest[0] == '<' ? ">\n" : "\"\n", 1) - 1), folder);
      } else if (!folder.native().starts_with(toolkit_headers().native())) {
        is_complete_ = false;
      }
    }
  }

  void follow(std::string_view name, const fs::path& beside) {
    visit(beside / name);
    for (const std::string& folder : folders_) visit(fs::path(folder) / name);
  }

  void visit(const fs::path& path) {
    std::error_code ignored;
    if (!fs::is_regular_file(path, ignored)) return;
    const fs::path folder = fs::canonical(path.parent_path(), ignored);
    const auto [file, is_new] = seen_.insert(folder / path.filename());
    if (!is_new) return;
    const std::string text = read_file(*file);
    key_ += fmt::format("{} {:x}\n", file->string(), hash_text(text));
    scan(text, folder);
  }

  std::vector<std::string> folders_;
  std::set<fs::path> seen_;
  std::string key_;
  bool is_complete_ = true;
};

}  // namespace

std::optional<std::string> headers_key(const CudaSource& source) { return HeaderScan(source).key(); }

const std::vector<std::string>& toolkit_options() {
  static const std::vector<std::string> options{"-I" + toolkit_headers().string(),
                                                "-I" + (toolkit_headers() / "cccl").string()};
  return options;
}

}  // namespace ricci
