#pragma once
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/binding.h"
#include "engine/key_cache.h"
#include "engine/repertoire.h"
#include "ricci/function.h"

namespace ricci {

struct Function::State {
  explicit State(std::shared_ptr<const Definition> shared);

  /// Compiles if need be. The caller holds `mutex`.
  [[nodiscard]] std::shared_ptr<const Binding> binding_for(const Signature& signature);

  std::shared_ptr<const Definition> definition;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;

  KeyCache<Binding> bindings{1024};
  std::mutex mutex;  ///< Held during a miss, so that threads that miss together compile once.
  Repertoire repertoire;
};

}  // namespace ricci
