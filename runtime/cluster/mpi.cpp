#include "runtime/cluster/mpi.hpp"

#include <fmt/core.h>

#include <array>
#include <cstdlib>

#include "runtime/cluster/watchdog.hpp"

namespace hpctrain {

void check_mpi(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> reason{};
  int length = 0;
  MPI_Error_string(status, reason.data(), &length);
  throw Error(ExitCode::failure, fmt::format("{} failed: {}", call, reason.data()),
              "A rank or the network between the hosts has probably failed. Run the job again.");
}

bool has_finished(MPI_Request& request) {
  int finished = 0;
  HPCTRAIN_MPI(MPI_Test(&request, &finished, MPI_STATUS_IGNORE));
  return finished != 0;
}

MpiSession::MpiSession() {
  // Without a launcher Open MPI 4 would start a daemon, which only a program that spawns others needs.
  setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
  int provided = 0;
  HPCTRAIN_MPI(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
  HPCTRAIN_MPI(MPI_Comm_set_errhandler(world(), MPI_ERRORS_RETURN));
}

MpiSession::~MpiSession() {
  // Every rank has just been heard from and all is on disk, so nothing is lost by giving up on this.
  const Watchdog watchdog(std::chrono::seconds(30), [this] { return outcome_; });
  MPI_Finalize();
}

}  // namespace hpctrain
