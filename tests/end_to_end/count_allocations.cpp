// Preloaded, this counts the calls that allocate, on all threads, between the start and the end of MPI.
#include <dlfcn.h>
#include <malloc.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, readability-inconsistent-*)
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* block, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);
}

namespace {

std::atomic<long> allocations = 0;
// oneDNN allocates for each primitive that it runs, whatever its caller does.
std::atomic<long> within_onednn = 0;
[[gnu::tls_model("initial-exec")]] thread_local bool runs_primitive = false;

void* counted(void* block) {
  ++(runs_primitive ? within_onednn : allocations);
  return block;
}

template <typename Function>
Function* original(Function& /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

extern "C" {
void* malloc(size_t bytes) noexcept { return counted(__libc_malloc(bytes)); }
void* calloc(size_t count, size_t bytes) noexcept { return counted(__libc_calloc(count, bytes)); }
void* realloc(void* block, size_t bytes) noexcept { return counted(__libc_realloc(block, bytes)); }
void* memalign(size_t alignment, size_t bytes) noexcept { return counted(__libc_memalign(alignment, bytes)); }
void* aligned_alloc(size_t alignment, size_t bytes) noexcept { return memalign(alignment, bytes); }
int posix_memalign(void** block, size_t alignment, size_t bytes) noexcept {
  *block = memalign(alignment, bytes);
  return *block != nullptr ? 0 : ENOMEM;
}

int dnnl_primitive_execute(const void* primitive, void* stream, int count, const void* arguments) {
  static const auto execute = original(dnnl_primitive_execute, "dnnl_primitive_execute");
  runs_primitive = true;
  const int status = execute(primitive, stream, count, arguments);
  runs_primitive = false;
  return status;
}

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  const int status = original(MPI_Init_thread, "MPI_Init_thread")(argc, argv, required, provided);
  allocations = 0;
  return status;
}

int MPI_Finalize() {
  std::fprintf(stderr, "allocations: %ld, and %ld within oneDNN\n", allocations.load(), within_onednn.load());
  return original(MPI_Finalize, "MPI_Finalize")();
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, readability-inconsistent-*)
