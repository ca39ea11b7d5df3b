#pragma once
#include <stdexcept>

namespace ricci {

/// Anything that Ricci refuses or fails to do. `what()` names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace ricci
