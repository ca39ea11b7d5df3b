#include "language/scope.h"

#include <utility>

#include "language/names.h"

namespace ricci {

std::string_view Meaning::description() const {
  constexpr std::string_view descriptions[] = {"a type variable", "a size", "a tensor", "an index", "a let"};
  return descriptions[static_cast<size_t>(role)];
}

const Meaning* NameScope::find(std::string_view name) const {
  const auto found = meanings_.find(name);
  return found == meanings_.end() ? nullptr : &found->second;
}

int NameScope::declare(const Span& name, Meaning::Role role, size_t id) {
  if (is_reserved(name.text())) {
    SourceError(name, "{} is a reserved name", name.text()).help("choose another name").raise();
  }
  const Meaning meaning{role, static_cast<int>(id), name};
  const auto [earlier, fresh] = meanings_.emplace(name.text(), meaning);
  if (!fresh) {
    SourceError(name, "{} is already {}, so it cannot be declared as {}", name.text(), earlier->second.description(),
                meaning.description())
        .note(earlier->second.declared, "it is declared here")
        .help("give one of them another name")
        .raise();
  }
  if (role == Meaning::Role::index || role == Meaning::Role::let) locals_.push_back(name.text());
  return meaning.id;
}

void NameScope::end_statement() {
  for (const std::string_view name : std::exchange(locals_, {})) meanings_.erase(name);
}

}  // namespace ricci
