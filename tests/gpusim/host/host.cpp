// Preloaded by `run --host` and `--alone`, so that the ranks of one mpirun can pretend to be on several hosts.
#include <mpi.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string_view>

// Wrapper scripts are preloaded too, and have no MPI.
#pragma weak PMPI_Comm_split

extern "C" int gethostname(char* name, size_t len) noexcept {
  utsname system{};
  uname(&system);
  const char* pretended = std::getenv("GPUSIM_HOST");
  std::snprintf(name, len, "%s", pretended != nullptr ? pretended : system.nodename);
  return 0;
}

extern "C" int MPI_Comm_split_type(MPI_Comm comm, int /*split_type*/, int key, MPI_Info /*info*/, MPI_Comm* newcomm) {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, sizeof host);
  const int colour = std::getenv("GPUSIM_ALONE") != nullptr ? getpid() : std::hash<std::string_view>{}(host) % INT_MAX;
  return PMPI_Comm_split(comm, colour, key, newcomm);
}
