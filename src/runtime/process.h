#pragma once
#include <sys/types.h>

#include <initializer_list>
#include <string>
#include <vector>

namespace ricci {

/// A child process, started without a shell. It has a process group of its own, so that Ctrl-C is left for the parent
/// to act on. Unless it has been waited for, the group is killed with this object.
class Process {
 public:
  /// The child's descriptor `as` is a copy of the parent's `descriptor`.
  struct Redirection {
    int descriptor;
    int as;
  };

  Process(std::vector<std::string> command, std::initializer_list<Redirection> redirections);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// Waits for its end. Returns how it failed, as in "exited with status 1"; empty if it did not.
  std::string wait();

 private:
  pid_t id_ = 0;
  pid_t parent_;
};

}  // namespace ricci
