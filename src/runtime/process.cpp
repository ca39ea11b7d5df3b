#include "runtime/process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "runtime/file.h"

namespace ricci {

Process::Process(std::vector<std::string> command, std::initializer_list<Redirection> redirections)
    : parent_(getpid()) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [descriptor, as] : redirections) posix_spawn_file_actions_adddup2(&actions, descriptor, as);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int failure = posix_spawnp(&id_, words[0], &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  errno = failure;
  if (failure != 0) fail("cannot start {}: {}", command[0], system_error_text());
}

Process::~Process() {
  if (id_ == 0 || getpid() != parent_) return;
  kill(-id_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(id_, nullptr, 0));
}

std::string Process::wait() {
  int status = 0;  // It stays 0 in a program that ignores SIGCHLD.
  const pid_t id = std::exchange(id_, 0);
  TEMP_FAILURE_RETRY(waitpid(id, &status, 0));
  if (WIFSIGNALED(status)) return fmt::format("was stopped by a signal: {}", strsignal(WTERMSIG(status)));
  return WEXITSTATUS(status) == 0 ? "" : fmt::format("exited with status {}", WEXITSTATUS(status));
}

}  // namespace ricci
