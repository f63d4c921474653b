#pragma once

#include "models/backends/cuda/attention/attention_planner.hpp"
#include "models/backends/cuda/conv/convolution.hpp"
#include "models/backends/cuda/device/cuda_device.hpp"
#include "models/backends/cuda/ops/linear.hpp"
#include "tests/models/operators/bench.hpp"

namespace hpctrain::models::test {

/// The context for making operators on the device's stream, as if its GPU had a single multiprocessor.
class SmallGpu {
 public:
  cuda::OperatorContext context(Precision precision, int64_t micro_batch, int64_t samples) {
    return {queue_,
            {.precision = precision, .micro_batch = micro_batch, .pass_sizes = {samples}},
            blas_,
            planner_,
            attention_};
  }

 private:
  cuda::Queue queue_{dynamic_cast<cuda::CudaDevice&>(device()).stream(), 1};
  cuda::Allocator allocator_;
  cuda::Blas blas_{queue_, allocator_, 8};
  cuda::ConvolutionPlanner planner_{queue_, {.major = 8}};
  cuda::AttentionPlanner attention_{planner_.handle(), {.major = 9}};
};

}  // namespace hpctrain::models::test
