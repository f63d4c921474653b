#pragma once

#include <optional>
#include <string>

namespace hpctrain {

/// What mpirun, srun or the like told this process through its environment.
struct Launch {
  std::string variable;  ///< the one that gave `size`
  int size = 1;
  int rank = 0;
};

/// Nothing if no launcher started this process.
std::optional<Launch> find_launch();

/// Throws ExitCode::unavailable if MPI made this process a world of its own although the launcher started several,
/// and warns if the scheduler expected more ranks than there are.
void check_world_size(int world_size);

/// Whether standard output ends on a person's screen. mpirun gives its ranks a terminal even when its own output goes
/// to a file, so that alone does not tell.
bool output_reaches_terminal();

}  // namespace hpctrain
