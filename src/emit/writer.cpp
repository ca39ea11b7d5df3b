#include "emit/writer.h"

#include <fmt/core.h>

#include <utility>

namespace ricci::emitter {

void Writer::line(std::string_view text) { text_.append(2 * (scopes_.size() - 1), ' ').append(text) += '\n'; }

void Writer::open(std::string_view heading) {
  line(std::string(heading) + " {");
  scopes_.emplace_back();
}

void Writer::close() {
  scopes_.pop_back();
  line("}");
}

std::string Writer::fresh_name(std::string_view hint) {
  constexpr size_t longest = 16;
  std::string name;
  for (const char c : hint.substr(0, longest)) {
    if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9' && !name.empty())) name += c;
  }
  return fmt::format("{}_{}", name.empty() ? "v" : name, names_++);
}

Value Writer::name(std::string_view hint, const Value& value) {
  Value named{fresh_name(hint), value.type};
  line(fmt::format("const {} {} = {};", value.type.name(), named.text, value.text));
  return named;
}

const Value& Writer::remember(std::uint64_t key, Value value) { return scopes_.back()[key] = std::move(value); }

const Value* Writer::recall(std::uint64_t key) const {
  const int depth = depth_of(key);
  return depth == 0 ? nullptr : &scopes_[depth - 1].at(key);
}

int Writer::depth_of(std::uint64_t key) const {
  int depth = static_cast<int>(scopes_.size());
  while (depth > 0 && !scopes_[depth - 1].contains(key)) --depth;
  return depth;
}

}  // namespace ricci::emitter
