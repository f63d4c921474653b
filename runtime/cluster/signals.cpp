#include "runtime/cluster/signals.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <initializer_list>

namespace hpctrain::cluster {
namespace {

std::atomic<bool> signalled = false;
// This is never freed, as a handler may be reading it on any thread.
std::array<char, PATH_MAX> file_to_remove{};
std::atomic<bool> removes_file = false;

void note_stop(int /*signal*/) {
  signalled = true;
  const int interrupted = errno;
  if (removes_file) unlink(file_to_remove.data());
  errno = interrupted;
}

}  // namespace

void catch_stop_signals() {
  struct sigaction action {};
  action.sa_handler = note_stop;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGUSR1, SIGUSR2, SIGTERM, SIGINT, SIGXCPU}) sigaction(signal, &action, nullptr);
  // A SIGHUP that nohup has set to be ignored stays ignored.
  struct sigaction hang_up {};
  sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);
}

void let_writes_fail() {
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
  // A file that was opened later would take a closed stream's number, and the log would be written into it.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

bool stop_signalled() { return signalled; }

void signal_stop() { note_stop(0); }

RemoveOnStop::RemoveOnStop(const std::string& path) {
  if (path.size() >= file_to_remove.size()) return;
  file_to_remove[path.copy(file_to_remove.data(), path.size())] = '\0';
  removes_file = true;
}

RemoveOnStop::~RemoveOnStop() { removes_file = false; }

}  // namespace hpctrain::cluster
