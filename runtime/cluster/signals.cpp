#include "runtime/cluster/signals.hpp"

#include <atomic>
#include <csignal>
#include <initializer_list>

namespace hpctrain {
namespace {

std::atomic<bool> signalled = false;

}  // namespace

void catch_stop_signals() {
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { signalled = true; };
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGUSR1, SIGUSR2, SIGTERM, SIGINT, SIGXCPU}) sigaction(signal, &action, nullptr);
  // A file size limit should fail the write, which is reported, and not end the process.
  std::signal(SIGXFSZ, SIG_IGN);
}

bool stop_signalled() { return signalled; }

}  // namespace hpctrain
