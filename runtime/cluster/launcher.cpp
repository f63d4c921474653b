#include "runtime/cluster/launcher.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "core/log.hpp"
#include "core/text.hpp"
#include "runtime/cluster/mpi_group.hpp"

namespace hpctrain {
namespace {

int number_in(const char* variable) {
  const char* value = std::getenv(variable);
  return static_cast<int>(parse_integer(value ? value : "").value_or(0));
}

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

std::optional<Launch> find_launch() {
  // In this order, since ranks that mpirun starts under Slurm inherit the step variables of its helper.
  constexpr std::array<std::array<const char*, 2>, 3> names{{{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                                                             {"PMI_SIZE", "PMI_RANK"},
                                                             {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}}};
  for (const auto& [size, rank] : names) {
    if (const int count = number_in(size); count > 0) return Launch{size, count, number_in(rank)};
  }
  return std::nullopt;
}

void check_world_size(int world_size) {
  if (world_size > 1) return;
  const std::optional<Launch> launch = find_launch();
  if (launch && launch->size > 1) {
    // Every one of them finds this. The others leave it to the first to say so, before the launcher ends them all.
    if (launch->rank > 0) std::this_thread::sleep_for(std::chrono::seconds(2));
    if (launch->rank > 0) throw FailedElsewhere(ExitCode::unavailable);
    throw Error(ExitCode::unavailable,
                fmt::format("the launcher started {0} ranks ({1}={0}), but MPI made each a world of 1", launch->size,
                            launch->variable),
                "Use `srun --mpi=pmix`, or the mpirun of the MPI that hpctrain was built with.");
  }
  for (const char* slots : {"SLURM_NTASKS", "NSLOTS"}) {
    if (launch || number_in(slots) <= 1) continue;
    log::warning(fmt::format("the job has {}={}, but hpctrain was started as a single rank", slots, number_in(slots)),
                 "Start it with mpirun or `srun --mpi=pmix` to use the rest.");
  }
}

bool output_reaches_terminal() {
  const char* terminal = std::getenv("TERM");
  if (!isatty(STDOUT_FILENO) || !terminal || std::string_view(terminal) == "dumb") return false;
  if (!find_launch()) return true;
  // Wrapper scripts share our output; the first ancestor that does not is the launcher.
  const std::string ours = output_of(getpid());
  int ancestor = getppid();
  while (ancestor > 0 && output_of(ancestor) == ours) ancestor = parent_of(ancestor);
  const std::string launchers = output_of(ancestor);
  return launchers.starts_with("/dev/pts/") || launchers.starts_with("/dev/tty");
}

}  // namespace hpctrain
