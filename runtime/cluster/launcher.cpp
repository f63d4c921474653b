#include "runtime/cluster/launcher.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "core/log.hpp"
#include "core/text.hpp"
#include "runtime/cluster/mpi_group.hpp"

namespace hpctrain::cluster {
namespace {

std::string text_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value ? value : "";
}

int number_in(const char* variable) { return static_cast<int>(parse_integer(text_in(variable)).value_or(0)); }

bool has_any(std::initializer_list<const char*> variables) {
  return std::ranges::any_of(variables, [](const char* name) { return std::getenv(name) != nullptr; });
}

/// Slurm names its PMIx namespaces slurm.pmix.JOB.STEP.
bool has_slurms_pmix() { return text_in("PMIX_NAMESPACE").starts_with("slurm.pmix."); }

/// Detects Open MPI's mpirun, MPICH's, Flux and others, whose ranks inherit the variables of an enclosing Slurm step.
bool has_own_launcher() {
  return has_any({"OMPI_COMM_WORLD_SIZE", "MPI_LOCALRANKID", "FLUX_JOB_ID"}) ||
         (has_any({"PMIX_NAMESPACE"}) && !has_slurms_pmix());
}

/// The user's own PMIx settings are kept.
void unset_variables(std::string_view prefix) {
  std::vector<std::string> names;
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with(prefix) && !text.starts_with("PMIX_MCA_")) names.emplace_back(text.substr(0, text.find('=')));
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

/// `srun -n4 --pty bash` gives its terminal to the first task alone. That shell leads a session, and gives each command
/// a process group of its own, which a script that all tasks run does not.
bool is_typed_at_steps_shell() {
  const int task = number_in("SLURM_TASK_PID");
  return has_any({"SLURM_PTY_PORT", "SLURM_PTY_WIN_ROW"}) && getsid(0) == task && getpgrp() != task;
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
  // The order matters, since ranks that mpirun starts under Slurm inherit the step variables of its daemon.
  constexpr std::array<std::array<const char*, 2>, 3> names{{{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                                                             {"PMI_SIZE", "PMI_RANK"},
                                                             {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}}};
  for (const auto& [size, rank] : names) {
    if (const int count = number_in(size); count > 0)
      return Launch{size, count, number_in(rank), has_own_launcher() || number_in("SLURM_LOCALID") == 0};
  }
  return std::nullopt;
}

bool is_in_step_without_pmix() {
  return has_any({"SLURM_STEP_ID"}) && !has_any({"PMIX_NAMESPACE", "OMPI_COMM_WORLD_SIZE", "FLUX_JOB_ID"});
}

void leave_step_if_alone() {
  if (!has_any({"SLURM_STEP_ID"}) || has_own_launcher()) return;
  const std::optional<Launch> launch = find_launch();
  if (launch && launch->size > 1 && !is_typed_at_steps_shell()) {
    // The tasks have inherited the PMIx of the shell at which srun was typed.
    if (!text_in("PMIX_NAMESPACE").ends_with("." + text_in("SLURM_STEP_ID"))) unset_variables("PMIX_");
    return;
  }
  // A step's PMI or PMIx server expects each task once, and a shell may run many commands.
  for (const char* prefix : {"PMI_", "PMIX_", "SLURM_STEP_ID", "SLURM_STEPID", "SLURM_STEP_NUM_TASKS"})
    unset_variables(prefix);
}

void refuse_launch(const Launch& launch, std::string_view problem) {
  // Every task gets here. The others sleep, so that the first can print the error before the launcher kills them all.
  if (launch.rank > 0) std::this_thread::sleep_for(std::chrono::seconds(2));
  if (launch.rank > 0) throw FailedElsewhere(ExitCode::unavailable);
  throw Error(ExitCode::unavailable,
              fmt::format("the launcher started {0} ranks ({1}={0}), but {2}", launch.size, launch.variable, problem),
              "Use `srun --mpi=pmix`, or the mpirun of the MPI that hpctrain was built with.");
}

void check_world_size(int world_size) {
  if (world_size > 1) return;
  const std::optional<Launch> launch = find_launch();
  if (launch && launch->size > 1) refuse_launch(*launch, "MPI made each a world of 1");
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

}  // namespace hpctrain::cluster
