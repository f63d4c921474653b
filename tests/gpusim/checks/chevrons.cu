// This is apart from kernels.cu because the host compiler cannot parse the <<<...>>> syntax.
#include "tests/gpusim/checks/kernels.hpp"

namespace checks {

__global__ void fill_kernel(float* __restrict__ data, int count, float value);

void fill_with_chevrons(float* data, int count, float value) {
  fill_kernel<<<(count + 63) / 64, 64>>>(data, count, value);
}

}  // namespace checks
