#include "dispatch/schema.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "base/dtype.h"
#include "base/error.h"
#include "base/source.h"
#include "engine/device.h"
#include "engine/layout.h"

namespace ricci {
namespace {

using Kind = Formal::Kind;

struct KindWords {
  std::string_view declared;
  std::string_view wanted;
};

constexpr std::array<KindWords, 11> kind_words = {{{"tensor", "a tensor"},
                                                   {"tensor!", "a tensor"},
                                                   {"tensor[]", "a list of tensors"},
                                                   {"any", "a tensor or a number"},
                                                   {"number", "a plain number"},
                                                   {"int", "an integer"},
                                                   {"bool", "true or false"},
                                                   {"float", "a plain number"},
                                                   {"pair", "one integer or two"},
                                                   {"dtype", "an element type"},
                                                   {"a|b", "one of "}}};

/// Words, and the punctuation between them.
class Reader {
 public:
  explicit Reader(const Source& source) : next_{&source} { take(); }

  Span take() {
    const Span taken = next_;
    const std::string& text = next_.source->text;
    next_.begin = std::min(text.find_first_not_of(" \t\r\n", next_.end), text.size());
    next_.end = std::min(text.find_first_of(" \t\r\n(),=", next_.begin), text.size());
    if (next_.end == next_.begin && next_.end < text.size()) ++next_.end;
    return taken;
  }

  bool skip(std::string_view word) {
    if (next_.text() != word) return false;
    take();
    return true;
  }

  void expect(std::string_view word) {
    if (!skip(word)) refuse(next_, word.empty() ? "the end" : word);
  }

  Span name() {
    const auto is_letter = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) || c == '_'; };
    if (next_.text().empty() || !std::ranges::all_of(next_.text(), is_letter)) refuse(next_, "a name");
    return take();
  }

  [[noreturn]] static void refuse(const Span& span, std::string_view wanted) {
    SourceError(span, "expected {}", wanted)
        .help("write as in: norm(tensor x, tensor gain = none, int dim = -1)")
        .raise();
  }

 private:
  Span next_;
};

Formal formal_of_kind(const Span& word) {
  if (word.text().contains('|')) {
    Formal formal{.kind = Kind::choice, .choices = {""}};
    for (const char c : word.text())
      c == '|' ? void(formal.choices.emplace_back()) : formal.choices.back().push_back(c);
    return formal;
  }
  const auto* known = std::ranges::find(kind_words, word.text(), &KindWords::declared);
  if (known == kind_words.end())
    Reader::refuse(word, "a kind: tensor, tensor!, tensor[], any, number, int, bool, float, pair, dtype or a|b");
  return {.kind = static_cast<Kind>(known - kind_words.begin())};
}

template <typename Number>
std::optional<Number> parsed(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

Operand default_of(const Formal& formal, std::string_view word) {
  if (formal.kind == Kind::choice) return word;
  if (word == "true" || word == "false") return word == "true";
  if (const auto integer = parsed<std::int64_t>(word)) return *integer;
  if (const auto real = parsed<double>(word)) return *real;
  return word == "none" ? Operand() : Operand(word);
}

bool is_number(const Value& value) { return !value.tensor() && !value.spec(); }

std::optional<std::int64_t> integer_of(const Operand& operand) {
  const Value* value = operand.value();
  if (value && value->integer()) return *value->integer();
  if (value && value->natural() && std::in_range<std::int64_t>(*value->natural())) return *value->natural();
  return std::nullopt;
}

/// The setting in its one form; not given if the operand is not of the formal's kind.
Operand setting_of(const Formal& formal, const Operand& operand) {
  const std::optional<std::int64_t> integer = integer_of(operand);
  const auto choice = operand.word() ? std::ranges::find(formal.choices, *operand.word()) : formal.choices.end();
  if (formal.kind == Kind::integer && integer) return *integer;
  if (formal.kind == Kind::boolean && (integer == 0 || integer == 1)) return *integer;
  if (formal.kind == Kind::real && operand.value() && is_number(*operand.value())) return operand.number();
  if (formal.kind == Kind::pair && integer) return Operand::Pair{*integer, *integer};
  if ((formal.kind == Kind::pair && operand.pair()) || (formal.kind == Kind::dtype && operand.dtype())) return operand;
  return choice != formal.choices.end() ? Operand(std::string_view(*choice)) : Operand();
}

bool has_kind(const Formal& formal, const Operand& operand) {
  if (formal.is_setting()) return setting_of(formal, operand).is_given();
  if (formal.kind == Kind::list) return operand.list() && std::ranges::none_of(*operand.list(), is_number);
  const Value* value = operand.value();
  if (value == nullptr || formal.kind == Kind::any) return value != nullptr;
  if (formal.kind == Kind::number) return is_number(*value) || (value->spec() && value->spec()->shape.empty());
  return !is_number(*value);
}

std::string wanted_by(const Formal& formal) {
  return fmt::format("{}{}", kind_words[static_cast<std::size_t>(formal.kind)].wanted, fmt::join(formal.choices, ", "));
}

/// Describes the values of one call, and sees that its tensors are on one device.
class Describer {
 public:
  explicit Describer(const std::string& operation) : operation_(operation), common_(operation) {}

  Spec spec_for(const Value& value, const std::string& name, bool is_written) {
    if (is_number(value)) return {.dtype = value.real() ? DType::float64 : DType::int64, .by_value = true};
    Spec spec = value.spec() ? *value.spec() : spec_of(*value.tensor(), name);
    spec.dynamic.clear();
    spec.value.reset();
    spec = normalized(std::move(spec), name);
    if (is_written && overlaps_itself(spec))
      fail("{}: {} overlaps itself: it is {}", operation_, name, to_string(spec));
    if (value.spec()) return spec;

    const DLDevice device = device_of(*value.tensor(), name);
    if (!is_written && spec.shape.empty() && device.device_type == kDLCPU)
      return {.dtype = spec.dtype, .by_value = true};
    common_.add(name, device);
    return spec;
  }

  [[nodiscard]] std::optional<DLDevice> device() const { return common_.get(); }

 private:
  const std::string& operation_;
  CommonDevice common_;
};

std::string text_of(const OperandLayout& input) {
  const Operand& setting = input.setting;
  if (setting.word()) return std::string(*setting.word());
  if (setting.dtype()) return std::string(name_of(*setting.dtype()));
  if (setting.pair()) return fmt::format("({})", fmt::join(*setting.pair(), ","));
  if (const std::optional<std::int64_t> integer = integer_of(setting)) return fmt::format("{}", *integer);
  if (setting.is_given()) return fmt::format("{}", setting.number());
  std::vector<std::string> specs;
  for (const Spec& spec : input.specs) specs.push_back(to_string(spec));
  return fmt::format("{}", fmt::join(specs, " and "));
}

}  // namespace

Schema::Schema(std::string_view declaration) : text(declaration) {
  const Source source{"<declaration>", text};
  Reader reader(source);
  name = reader.name().text();
  reader.expect("(");
  do {
    Formal formal = formal_of_kind(reader.take());
    const Span word = reader.name();
    formal.name = word.text();
    constexpr std::array<std::string_view, 4> reserved = {"out", "implementation", "stream", "workspace"};
    if (std::ranges::count(formals, formal.name, &Formal::name) + std::ranges::count(reserved, formal.name) > 0)
      Reader::refuse(word, "a name that is not in use");
    formal.has_default = reader.skip("=");
    if (formal.has_default) {
      const Span value = reader.take();
      formal.fallback = default_of(formal, std::string_view(text).substr(value.begin, value.text().size()));
      if (formal.fallback.is_given() && !has_kind(formal, formal.fallback)) Reader::refuse(value, wanted_by(formal));
    }
    formals.push_back(std::move(formal));
  } while (reader.skip(","));
  reader.expect(")");
  reader.expect("");
}

CallLayout Schema::describe(Operands inputs, Values outputs, const std::string& device) const {
  Describer describer(name);
  CallLayout layout;
  for (const Formal& formal : formals) {
    const Operand& operand = inputs[layout.inputs.size()];
    OperandLayout& input = layout.inputs.emplace_back(OperandLayout{formal.name});
    if (!operand.is_given() && formal.has_default) continue;
    if (!operand.is_given()) fail("{} is missing from a call of {}", formal.name, text);
    if (!has_kind(formal, operand)) fail("{}: {} must be {}", name, formal.name, wanted_by(formal));
    input.is_list = formal.kind == Kind::list;
    input.is_updated = formal.kind == Kind::updated;
    input.is_number = operand.value() && is_number(*operand.value());
    if (formal.is_setting()) input.setting = setting_of(formal, operand);
    const Operand& given = formal.is_setting() ? input.setting : operand;
    if (given.value()) input.specs = {describer.spec_for(*given.value(), formal.name, input.is_updated)};
    if (formal.kind == Kind::integer || formal.kind == Kind::boolean) input.specs[0].value = integer_of(given);
    for (const Value& item : given.list() ? *given.list() : Values())
      input.specs.push_back(describer.spec_for(item, fmt::format("{}[{}]", formal.name, input.specs.size()), false));
  }
  for (const Value& output : outputs) {
    if (is_number(output)) fail("{}: an output must be a tensor, not a number", name);
    layout.outputs.push_back(describer.spec_for(output, "out", true));
  }
  layout.device = describer.device() ? *describer.device() : device_for(device, std::nullopt);
  return layout;
}

const OperandLayout& CallLayout::operator[](std::string_view name) const {
  const auto found = std::ranges::find(inputs, name, &OperandLayout::name);
  if (found == inputs.end()) fail("the operator has no operand called {}", name);
  return *found;
}

std::string to_string(const CallLayout& layout) {
  std::string text;
  for (const OperandLayout& input : layout.inputs)
    if (input.is_given()) text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", input.name, text_of(input));
  for (const Spec& output : layout.outputs)
    text += (&output == layout.outputs.data() ? " -> " : ", ") + to_string(output);
  return text;
}

double Operand::number() const {
  if (const Value* held = value()) {
    if (held->real()) return *held->real();
    if (held->integer()) return static_cast<double>(*held->integer());
    if (held->natural()) return static_cast<double>(*held->natural());
  }
  fail("this operand is not a plain number");
}

}  // namespace ricci
