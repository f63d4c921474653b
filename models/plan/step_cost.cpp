#include "models/plan/step_cost.hpp"

#include <algorithm>

#include "models/backends/formulas/pointwise.hpp"
#include "models/backends/formulas/precision.hpp"
#include "models/graph/flops.hpp"

namespace hpctrain::models {
namespace {

class Counter {
 public:
  Counter(int64_t samples, Precision precision) : samples_(samples), value_bytes_(activation_bytes(precision)) {}

  Cost operator()(const LoadInput& step) const {
    const double elements = step.shape.elements();
    return each_sample(3 * elements, elements, elements * size_of(step.type));
  }
  Cost operator()(const MoveTargets& step) const { return each_sample(0, 0, 2 * step.shape.elements() * word); }

  template <typename Geometry>
  Cost operator()(const Forward<Geometry>& step) const {
    return product(step.geometry, value_bytes_);
  }
  template <typename Geometry>
  Cost operator()(const BackwardData<Geometry>& step) const {
    return product(step.geometry, value_bytes_);
  }
  template <typename Geometry>
  Cost operator()(const BackwardWeights<Geometry>& step) const {
    return product(step.geometry, 2 * word);
  }

  // With a pool, what follows the norm's sums over x works on the picked values.
  Cost operator()(const PointwiseForward& step) const {
    const Pointwise& formula = step.formula;
    const int large = present(formula.x, formula.residual) + takes_statistics(formula);
    return pointwise(formula, 1, large, 1 + 2 * present(formula.picked));
  }
  Cost operator()(const PointwiseBackward& step) const {
    const Pointwise& formula = step.formula;
    const int sweeps = corrects_dx(step) ? 2 : 1;
    if (sweeps == 2 && step.dresidual &&
        (formula.activation == Activation::relu || formula.activation == Activation::none)) {
      // The second sweep needs only x, and the dresidual that the first wrote.
      return pointwise(formula, 2, 5 + present(formula.residual), present(step.dy, step.more_dy));
    }
    const int large =
        (formula.pool ? 1 : sweeps) * present(formula.x, formula.residual) + present(step.dx, step.dresidual);
    return pointwise(formula, 2, large, sweeps * present(step.dy, step.more_dy, formula.picked));
  }

  Cost operator()(const MaxPoolForward& step) const { return windows(step.geometry, step.choices); }
  Cost operator()(const MaxPoolBackward& step) const { return windows(step.geometry, step.choices); }
  Cost operator()(const SumWindows& step) const { return windows(step.geometry, {}); }
  Cost operator()(const SpreadWindows& step) const { return windows(step.geometry, {}); }
  Cost operator()(const GlobalAvgPoolForward& step) const { return means(step.input); }
  Cost operator()(const GlobalAvgPoolBackward& step) const { return means(step.input); }
  Cost operator()(const CopyChannels& step) const { return each_sample(0, 2 * step.positions * step.count); }
  Cost operator()(const Dropout& step) const { return each_sample(step.elements, 2 * step.elements); }

  Cost operator()(const Loss& step) const {
    const double elements = step.shape.elements();
    return each_sample(5 * elements, present(step.output, step.doutput) * elements,
                       target_bytes(step.options.target_kind(), step.shape));
  }

  Cost operator()(const ClipAndCheckFinite& step) const { return {2.0 * step.count, step.count * word}; }
  Cost operator()(const UpdateWeights& step) const {
    const int moments = present(step.first_moments, step.second_moments);
    const double bytes = 2 * word * (2 + moments) + present(step.rounded_weights) * value_bytes_;
    return {(5.0 + 4 * moments) * step.count, bytes * step.count};
  }
  Cost operator()(const UpdateRunningStatistics& step) const { return {4.0 * step.count, 7 * word * step.count}; }

 private:
  static constexpr double word = sizeof(float);

  template <typename... Buffers>
  static int present(Buffers... buffers) {
    return ((buffers ? 1 : 0) + ...);
  }

  Cost each_sample(double flops, double values, double other_bytes = 0) const {
    return {samples_ * flops, samples_ * (values * value_bytes_ + other_bytes)};
  }

  Cost product(const ConvGeometry& conv, double weight_bytes) const {
    Cost cost = each_sample(flops_of(conv), conv.input.elements() + conv.output.elements());
    return cost += {0, weight_bytes * conv.weight_count()};
  }
  Cost product(const LinearGeometry& linear, double weight_bytes) const {
    Cost cost = each_sample(flops_of(linear), linear.inputs + linear.outputs);
    return cost += {0, weight_bytes * linear.inputs * linear.outputs};
  }

  // It moves so many tensors that are shaped like x, and so many like y.
  Cost pointwise(const Pointwise& formula, int effort, int like_x, int like_y) const {
    const double inputs = formula.shape.elements();
    const double outputs = (formula.pool ? formula.pool->output : formula.shape).elements();
    const int affine = takes_statistics(formula) ? 5 : formula.affine == Affine::none ? 0 : 2;
    const int flops = affine + present(formula.residual) + (formula.activation != Activation::none);
    return each_sample(effort * std::max(flops, 1) * inputs, like_x * inputs + like_y * outputs,
                       present(formula.choices) * outputs * sizeof(PoolChoice));
  }

  Cost windows(const PoolGeometry& pool, Buffer choices) const {
    const double outputs = pool.output.elements();
    return each_sample(outputs * pool.window.kernel.volume(), pool.input.elements() + outputs,
                       present(choices) * outputs * sizeof(PoolChoice));
  }
  Cost means(const Shape& input) const { return each_sample(input.elements(), input.elements() + input.channels); }

  double samples_;
  double value_bytes_;
};

}  // namespace

Cost cost_of(const Step& step, int64_t samples, Precision precision) {
  return std::visit(Counter(samples, precision), step);
}

bool is_conv_or_gemm(const Step& step) {
  return std::visit(
      [](const auto& kind) {
        return requires { flops_of(kind.geometry); };
      },
      step);
}

}  // namespace hpctrain::models
