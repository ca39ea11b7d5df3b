#include "language/program.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "language/constraints.h"
#include "language/limits.h"
#include "language/syntax.h"
#include "language/types.h"

namespace ricci {

const Def& Program::operator[](std::string_view name) const {
  const auto found = std::ranges::find(defs, name, &Def::name);
  if (found != defs.end()) return *found;
  std::string names;
  for (const Def& def : defs) names += (names.empty() ? "" : ", ") + def.name;
  fail("there is no def named {}; the program has {}", name, names.empty() ? "none" : names);
}

void limits::check_source_size(std::size_t bytes, std::string_view file_name) {
  if (bytes > source_bytes) fail("{} has {} bytes, but a program may have at most {}", file_name, bytes, source_bytes);
}

Program parse(std::string_view source, std::string_view file_name) {
  limits::check_source_size(source.size(), file_name);
  if (source.starts_with("\xff\xfe") || source.starts_with("\xfe\xff")) {
    fail("{} is UTF-16; save it as UTF-8", file_name);
  }
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (source.starts_with(byte_order_mark)) source.remove_prefix(byte_order_mark.size());
  const auto text = std::make_shared<const Source>(Source{std::string(file_name), std::string(source)});

  Program program;
  std::unordered_map<std::string_view, Span> names;
  for (const DefSyntax& syntax : parse_syntax(*text)) {
    if (const auto [first, fresh] = names.emplace(syntax.name.text(), syntax.name); !fresh) {
      SourceError(syntax.name, "there are two defs named {}", syntax.name.text())
          .note(first->second, "the first is here")
          .help("rename one")
          .raise();
    }
    Def& def = program.defs.emplace_back(resolve_names(syntax));
    def.source = text;
    static_cast<void>(check_types(def));
    find_scalars_in_ranges(def);
  }
  return program;
}

std::string canonical_text(const Def& def) {
  std::string text = fmt::format("{} {}", def.input_count, def.result_count);
  const auto line = [&](char tag, const std::vector<NodeId>& nodes, auto... numbers) {
    text += {'\n', tag};
    ((text += fmt::format(" {}", static_cast<std::int64_t>(numbers))), ...);
    for (const NodeId node : nodes) text += fmt::format(" #{}", node);
  };
  for (const TensorDeclaration& tensor : def.tensors) {
    const DeclaredType type = tensor.type.value_or(DeclaredType{});
    line('t', tensor.dimensions, tensor.type.has_value(), type.dtype, type.variable);
  }
  for (const Node& node : def.nodes) {
    line('n', node.operands, node.kind, node.id, node.value.type, node.value.bits);
    text += name_of(node.op);
  }
  for (const Assignment& statement : def.statements) {
    line('s', statement.exists, statement.target, statement.merge, statement.resets, statement.value);
    for (const IndexDeclaration& index : statement.indices) {
      line('i', index.range ? std::vector{index.range->first, index.range->second} : std::vector<NodeId>());
    }
  }
  return text;
}

}  // namespace ricci
