#include "runtime/cluster/mpi.hpp"

#include <fmt/core.h>

#include <array>
#include <cstdlib>

#include "core/console.hpp"
#include "core/resource_limits.hpp"
#include "core/text.hpp"
#include "runtime/cluster/crash_handler.hpp"
#include "runtime/cluster/launcher.hpp"
#include "runtime/cluster/watchdog.hpp"

namespace hpctrain::cluster {
namespace {

// Open MPI's shared-memory transport maps a file for each local rank: 4 MiB, or 16 MiB from version 5, and a header.
#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION >= 5
constexpr uint64_t largest_mpi_file = 17 << 20;
#else
constexpr uint64_t largest_mpi_file = 5 << 20;
#endif
// Debian's Open MPI 4.1 maps 45 MiB of libraries and starts two threads. The log and the watchdog add one each.
constexpr size_t mpi_library_bytes = 64 << 20;
constexpr size_t threads_at_start = 4;

/// Open MPI 4 aborts in a step without PMIx, unless it was built with Slurm's or Cray's older PMI. Other MPIs either
/// join the tasks or leave each alone, which `check_world_size` notices.
bool aborts_without_pmix() {
#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 5
  int unused = 0;
  if (MPI_T_init_thread(MPI_THREAD_FUNNELED, &unused) != MPI_SUCCESS) return false;
  // The tool interface stays open, since closing it would unload what MPI_Init is about to load.
  for (const char* component : {"pmix_s1_major_version", "pmix_s2_major_version", "pmix_cray_major_version"}) {
    if (MPI_T_cvar_get_index(component, &unused) == MPI_SUCCESS) return false;
  }
  return true;
#else
  return false;
#endif
}

}  // namespace

void check_mpi_can_start() {
  if (soft_limit(RLIMIT_AS) && !has_address_space_for(mpi_library_bytes + threads_at_start * thread_stack_bytes()))
    fail_without_mpi(address_space_fault("MPI to start"));
  const std::optional<Launch> launch = find_launch();
  if (!launch) return;
  if (const auto limit = soft_limit(RLIMIT_FSIZE); limit && *limit < largest_mpi_file) {
    fail_without_mpi(
        {ExitCode::cannot_write,
         fmt::format("files are limited to {} (ulimit -f, h_fsize), and MPI needs {} for its shared memory",
                     format_bytes(*limit), format_bytes(largest_mpi_file)),
         "Run `ulimit -f unlimited` before the launcher."});
  }
  if (launch->size > 1 && is_in_step_without_pmix() && aborts_without_pmix())
    refuse_launch(*launch, "without PMIx each would be a world of 1");
}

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
  allows_threads_ = provided >= MPI_THREAD_FUNNELED;
}

void MpiSession::check_thread_level() const {
  if (allows_threads_) return;
  throw Error(ExitCode::unavailable,
              "this MPI gives only MPI_THREAD_SINGLE, and hpctrain's threads need MPI_THREAD_FUNNELED",
              "Load an MPI that was built with thread support, and unset any variable that lowers its thread level.");
}

MpiSession::~MpiSession() {
  // Once a rank has left MPI with any code but 0, mpirun kills the others.
  console::flush();
  // All ranks have just passed a barrier and all output is on disk, so nothing is lost if MPI_Finalize times out.
  try {
    const Watchdog watchdog(std::chrono::seconds(30), [this] { return outcome_; });
    MPI_Finalize();
  } catch (const std::exception&) {
    MPI_Finalize();  // The host has no thread left for the watchdog.
  }
}

}  // namespace hpctrain::cluster
