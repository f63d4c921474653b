#include "runtime/cluster/crash_handler.hpp"

#include <fmt/core.h>
#include <malloc.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <string>

#include "core/console.hpp"
#include "core/resource_limits.hpp"
#include "runtime/cluster/launcher.hpp"

namespace hpctrain::cluster {
namespace {

// mpirun takes two seconds to kill the ranks once the first has failed.
constexpr int seconds_left_to_rank_0 = 4;
// A library's crash is blamed on `ulimit -v` if less address space than this, plus one stack, is left.
constexpr size_t spare_address_space = 64 << 20;

/// An error that is formatted in advance, since there may be no memory left when it has to be printed.
class PreparedError {
 public:
  PreparedError() = default;
  explicit PreparedError(const Error& fault) : code_(fault.code()) {
    const std::optional<Launch> launch = find_launch();
    is_first_ = !launch || launch->rank == 0;
    if (!is_first_ && !launch->speaks_for_host) return;
    std::array<char, HOST_NAME_MAX + 1> host{};
    gethostname(host.data(), host.size() - 1);
    fmt::format_to_n(text_.data(), text_.size() - 1, "error: on {}, {}\n  {}\n", host.data(), fault.what(),
                     fault.advice());
  }

  /// A signal handler may call it.
  [[noreturn]] void print_and_exit() const {
    static std::atomic<bool> said = false;
    if (said.exchange(true)) {
      for (;;) pause();
    }
    timespec wait{is_first_ ? 0 : seconds_left_to_rank_0, 0};
    while (nanosleep(&wait, &wait) != 0) continue;
    pollfd room{STDERR_FILENO, POLLOUT, 0};
    if (poll(&room, 1, 1000) > 0) console::write_all(STDERR_FILENO, text_.data());
    std::_Exit(static_cast<int>(code_));
  }

 private:
  std::array<char, 1024> text_{};
  ExitCode code_ = ExitCode::unavailable;
  bool is_first_ = true;
};

struct {
  std::atomic<pid_t> process = 0;  ///< 0 without a CrashHandler
  size_t room_needed = 0;          ///< 0 if the address space is unlimited
  PreparedError for_address_space, for_exit;
} crash_handler;

bool lacks_address_space() {
  return crash_handler.room_needed > 0 && !has_address_space_for(crash_handler.room_needed);
}

// OpenMP calls exit(1) when it cannot start a thread.
void on_library_exit() {
  if (crash_handler.process != getpid()) return;
  (lacks_address_space() ? crash_handler.for_address_space : crash_handler.for_exit).print_and_exit();
}

void on_crash(int signal) {
  if (crash_handler.process == getpid() && lacks_address_space()) crash_handler.for_address_space.print_and_exit();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// An exception that leaves a thread or a destructor would otherwise be printed as a crash.
std::terminate_handler usual_terminate = nullptr;
void on_terminate() {
  if (lacks_address_space()) crash_handler.for_address_space.print_and_exit();
  usual_terminate();
}

}  // namespace

void fail_without_mpi(const Error& fault) { PreparedError(fault).print_and_exit(); }

CrashHandler::CrashHandler() {
  crash_handler.process = getpid();
  crash_handler.for_exit =
      PreparedError({ExitCode::unavailable, "a library has ended the process, with the message above",
                     "If it could not start a thread, raise `ulimit -u` or lower runtime.threads."});
  std::atexit(on_library_exit);
  if (!soft_limit(RLIMIT_AS)) return;

  // Each thread's own arena would reserve 64 MiB. A step allocates next to nothing, so one arena is no slower.
  mallopt(M_ARENA_MAX, 1);
  crash_handler.room_needed = spare_address_space + thread_stack_bytes();
  crash_handler.for_address_space = PreparedError(address_space_fault("this job"));
  usual_terminate = std::set_terminate(on_terminate);
  // The handler gets its own stack, since the crash may be that the main stack could not grow.
  static std::array<std::byte, 64 << 10> handler_stack;
  const stack_t stack{handler_stack.data(), 0, handler_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_handler = on_crash;
  action.sa_flags = SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGABRT}) sigaction(signal, &action, nullptr);
}

CrashHandler::~CrashHandler() { crash_handler.process = 0; }

}  // namespace hpctrain::cluster
