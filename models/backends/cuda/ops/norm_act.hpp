#pragma once

#include "models/backends/common/norm_act.hpp"
#include "models/backends/cuda/kernels/norm_act.hpp"
#include "models/backends/cuda/ops/operators.hpp"

namespace hpctrain::models::cuda {

inline Tiling norm_act_tiling(const NormAct& spec, const OperatorContext& context, int64_t samples, int blocks_each,
                              int width = 0) {
  const int64_t group = samples_in_group(spec, context.options.micro_batch, samples);
  return make_tiling(context.queue, context.options.precision, spec.shape, samples, group, blocks_each, width);
}

inline NormActOperands operands_of(const NormAct& spec, const Addresses& at) {
  const bool normalises = takes_statistics(spec) || spec.affine == Affine::running_norm;
  return {.activation = spec.activation,
          .piecewise = Piecewise(spec),
          .eps = spec.eps,
          .x = at.of<void>(spec.x),
          .residual = at.of<void>(spec.residual),
          .weight = normalises ? at.of<float>(spec.weight) : nullptr,
          .bias = spec.affine != Affine::none ? at.of<float>(spec.bias) : nullptr,
          .running = spec.affine == Affine::running_norm ? at.of<float>(spec.running) : nullptr,
          .statistics = takes_statistics(spec) ? at.of<float>(spec.statistics) : nullptr,
          .input_bias = at.of<float>(spec.input_bias)};
}

}  // namespace hpctrain::models::cuda
