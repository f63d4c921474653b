#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hpctrain::cluster {

/// What mpirun, srun or the like told this process through its environment.
struct Launch {
  std::string variable;  ///< the one that gave `size`
  int size = 1;
  int rank = 0;
  /// srun lets the other tasks run on when one fails, so only the first on each host should report that host's errors.
  bool speaks_for_host = true;
};

/// Returns nothing if no launcher started this process.
std::optional<Launch> find_launch();

/// Makes a process that is alone in a Slurm step look as if no launcher had started it, since Open MPI 4 aborts in a
/// step without PMIx. That is the step's only task, or a command typed at its shell. Call it before any thread starts.
void leave_step_if_alone();

/// Whether srun started this process with neither PMIx nor another launcher in between.
bool is_in_step_without_pmix();

/// Throws ExitCode::unavailable if MPI made this process a world of its own although the launcher started several,
/// and warns if the scheduler expected more ranks than there are.
void check_world_size(int world_size);

/// Throws ExitCode::unavailable on the first of ranks that MPI cannot join, and FailedElsewhere on the others.
/// `problem` follows "the launcher started N ranks, but".
[[noreturn]] void refuse_launch(const Launch& launch, std::string_view problem);

/// Whether standard output ends on a person's screen. mpirun gives its ranks a terminal even when its own output goes
/// to a file, so that alone does not tell.
bool output_reaches_terminal();

}  // namespace hpctrain::cluster
