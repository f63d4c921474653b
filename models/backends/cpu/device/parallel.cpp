#include "models/backends/cpu/device/parallel.hpp"

#include <omp.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace hpctrain::models::cpu {
namespace {

#ifdef __x86_64__
class FlushSubnormals {
 public:
  FlushSubnormals() { _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { _MM_SET_FLUSH_ZERO_MODE(previous_); }

 private:
  unsigned previous_ = _MM_GET_FLUSH_ZERO_MODE();
};
#else
struct FlushSubnormals {};
#endif

}  // namespace

void detail::run_tasks(int64_t count, void (*run)(const void* body, int64_t task), const void* body) {
  // OpenMP allocates even for a team of one.
  if (count == 1 || omp_get_max_threads() == 1) {
    [[maybe_unused]] const FlushSubnormals flush;
    for (int64_t task = 0; task < count; ++task) run(body, task);
    return;
  }
#pragma omp parallel
  {
    [[maybe_unused]] const FlushSubnormals flush;
#pragma omp for schedule(static) nowait
    for (int64_t task = 0; task < count; ++task) run(body, task);
  }
}

}  // namespace hpctrain::models::cpu
