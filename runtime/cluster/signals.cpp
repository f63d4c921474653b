#include "runtime/cluster/signals.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <initializer_list>

namespace hpctrain {
namespace {

std::atomic<bool> signalled = false;
// Never freed, as a handler may be reading it on any thread.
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
  // A file size limit should fail the write, which is reported, and not end the process.
  std::signal(SIGXFSZ, SIG_IGN);
}

bool stop_signalled() { return signalled; }

void signal_stop() { note_stop(0); }

RemoveOnStop::RemoveOnStop(const std::string& path) {
  if (path.size() >= file_to_remove.size()) return;
  file_to_remove[path.copy(file_to_remove.data(), path.size())] = '\0';
  removes_file = true;
}

RemoveOnStop::~RemoveOnStop() { removes_file = false; }

}  // namespace hpctrain
