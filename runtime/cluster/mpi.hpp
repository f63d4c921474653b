#pragma once

#include <mpi.h>

#include "core/error.hpp"
#include "core/handle.hpp"

namespace hpctrain::cluster {

using Communicator = Handle<MPI_Comm, MPI_Comm_free>;

/// Throws ExitCode::failure, quoting `call`, unless `status` is success.
void check_mpi(int status, const char* call);
#define HPCTRAIN_MPI(call) ::hpctrain::cluster::check_mpi((call), #call)

/// Whether `request` has finished. Asking also keeps MPI moving.
bool has_finished(MPI_Request& request);

/// Refuses what MPI_Init would answer with an abort: tight limits, and several tasks that srun started without PMIx.
void check_mpi_can_start();

/// Calls MPI_Init and MPI_Finalize. Only the thread that makes it may call MPI.
class MpiSession {
 public:
  MpiSession();
  MpiSession(const MpiSession&) = delete;
  MpiSession& operator=(const MpiSession&) = delete;
  ~MpiSession();

  /// Throws ExitCode::unavailable if MPI allows the process no other thread.
  void check_thread_level() const;
  /// Sets the exit code to use if MPI_Finalize hangs.
  void set_outcome(ExitCode code) { outcome_ = code; }
  MPI_Comm world() const { return MPI_COMM_WORLD; }

 private:
  ExitCode outcome_ = ExitCode::failure;
  bool allows_threads_ = false;
};

}  // namespace hpctrain::cluster
