#include "runtime/cluster/launcher.hpp"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace hpctrain {
namespace {

std::string output_of(int process) {
  std::error_code unreadable;
  return std::filesystem::read_symlink("/proc/" + std::to_string(process) + "/fd/1", unreadable);
}

int parent_of(int process) {
  std::ifstream status("/proc/" + std::to_string(process) + "/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("PPid:")) return std::stoi(line.substr(5));
  }
  return 0;
}

}  // namespace

bool started_by_launcher() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") || std::getenv("PMIX_RANK") || std::getenv("PMI_RANK");
}

bool output_reaches_terminal() {
  const char* terminal = std::getenv("TERM");
  if (!isatty(STDOUT_FILENO) || !terminal || std::string_view(terminal) == "dumb") return false;
  if (!started_by_launcher()) return true;
  // Wrapper scripts share our output; the first ancestor that does not is the launcher.
  const std::string ours = output_of(getpid());
  int ancestor = getppid();
  while (ancestor > 0 && output_of(ancestor) == ours) ancestor = parent_of(ancestor);
  const std::string launchers = output_of(ancestor);
  return launchers.starts_with("/dev/pts/") || launchers.starts_with("/dev/tty");
}

}  // namespace hpctrain
