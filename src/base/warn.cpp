#include "base/warn.h"

#include <iostream>
#include <mutex>
#include <set>

namespace ricci {

void warn_once(const std::string& message) {
  static std::mutex mutex;
  static std::set<std::string> given;
  const std::scoped_lock lock(mutex);
  if (given.insert(message).second) std::cerr << "ricci: warning: " + message + '\n';
}

}  // namespace ricci
