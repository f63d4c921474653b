// Preloaded into a program, it prints when MPI_Init_thread returned, in seconds from the program's start.

#include <mpi.h>

#include <chrono>
#include <cstdio>

namespace {

// The loader initialises a preloaded library after the others, so just before `main`.
const auto loaded_at = std::chrono::steady_clock::now();

}  // namespace

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  const int status = PMPI_Init_thread(argc, argv, required, provided);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - loaded_at;
  std::printf("MPI_Init returned at %f\n", time.count());
  std::fflush(stdout);
  return status;
}
