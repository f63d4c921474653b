#pragma once

namespace hpctrain {

/// Whether mpirun, srun or the like started this process. It asks the environment, not MPI.
bool started_by_launcher();

/// Whether standard output ends on a person's screen. mpirun gives its ranks a terminal even when its own output goes
/// to a file, so that alone does not tell.
bool output_reaches_terminal();

}  // namespace hpctrain
