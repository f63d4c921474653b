#include "models/cuda/convolution.hpp"

#include <map>
#include <numeric>
#include <optional>

#include "models/cuda/kernels/arrays.hpp"
#include "models/formulas/precision.hpp"

namespace hpctrain::cuda {
namespace {

/// Few engines take more padding on one side than on the other, so the excess becomes part of the input.
ConvGeometry evenly_padded(ConvGeometry geometry) {
  Window& window = geometry.window;
  for (int axis = 0; axis < 3; ++axis) {
    geometry.input.extent[axis] += window.padding_after[axis] - window.padding_before[axis];
  }
  window.padding_after = window.padding_before;
  return geometry;
}

/// The workspace holds the padded input if there is one, then the weights' gradient if that is the result (cuDNN
/// writes it as T, and we add it to the float one), and then cuDNN's own share.
class Convolution final : public Operator {
 public:
  Convolution(const ConvolutionStep& step, const OperatorContext& context, int64_t element_limit)
      : step_(step),
        padded_(evenly_padded(step.geometry)),
        queue_(context.queue),
        precision_(context.options.precision),
        planner_(context.planner) {
    const int64_t most =
        std::max<int64_t>(1, element_limit / std::max(padded_.input.elements(), padded_.output.elements()));
    int64_t largest_call = 0;
    size_t engine_bytes = 0;
    for (const int64_t samples : context.options.pass_sizes) {
      for (const Call& call : calls_[samples] = plan_calls(samples, most, context.options.deterministic)) {
        largest_call = std::max(largest_call, call.samples);
        engine_bytes = std::max(engine_bytes, call.plan->workspace_bytes);
      }
    }
    const auto room_for = [&](int64_t elements) { return round_up(bytes_of(elements), memory_alignment); };
    gradient_offset_ = pads_input() ? room_for(largest_call * padded_.input.elements()) : 0;
    engine_offset_ =
        gradient_offset_ + (makes(ConvolutionResult::weight_gradient) ? room_for(padded_.weight_count()) : 0);
    workspace_bytes_ = engine_offset_ + engine_bytes;
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    for (Call& call : calls_.at(pass.samples)) run_call(call, buffers, workspace);
  }

 private:
  struct Call {
    int64_t first_sample;
    int64_t samples;
    const ConvolutionPlan* plan;
    ConvolutionAddresses addresses{};
    std::optional<Descriptor> binding;  ///< of `addresses`, which seldom change
  };

  bool makes(ConvolutionResult result) const { return step_.result == result; }
  bool pads_input() const { return padded_.input != step_.geometry.input; }
  int64_t bytes_of(int64_t elements) const { return elements * static_cast<int64_t>(activation_bytes(precision_)); }

  std::vector<Call> plan_calls(int64_t samples, int64_t most_a_call, bool deterministic) const {
    constexpr int64_t best_alignment = 32;
    // Calls that start at multiples of 16 samples are well aligned whatever the shapes.
    const int64_t share = samples <= most_a_call || most_a_call < 16 ? most_a_call : most_a_call / 16 * 16;
    const int64_t sample_bytes = bytes_of(std::gcd(step_.geometry.input.elements(), padded_.output.elements()));
    std::vector<Call> calls;
    for (int64_t first = 0; first < samples; first += share) {
      const int64_t count = std::min(share, samples - first);
      const int64_t alignment = std::gcd(best_alignment, first * sample_bytes);
      const auto& plan = planner_.plan({step_.result, padded_, count, precision_, deterministic, alignment});
      calls.push_back({.first_sample = first, .samples = count, .plan = &plan});
    }
    return calls;
  }

  void run_call(Call& call, const Addresses& buffers, std::byte* workspace) {
    const Shape& shape = step_.geometry.input;
    std::byte* input = buffers.of<std::byte>(step_.input) + bytes_of(call.first_sample * shape.elements());
    std::byte* output = buffers.of<std::byte>(step_.output) + bytes_of(call.first_sample * padded_.output.elements());
    void* weights = buffers.of<void>(step_.weights);
    void* gradient = workspace + gradient_offset_;

    if (pads_input() && !makes(ConvolutionResult::input_gradient)) {
      resize_samples(queue_, precision_, call.samples, shape, input, padded_.input, workspace);
    }
    execute(call, {pads_input() ? workspace : input, makes(ConvolutionResult::weight_gradient) ? gradient : weights,
                   output, call.plan->workspace_bytes > 0 ? workspace + engine_offset_ : nullptr});
    if (pads_input() && makes(ConvolutionResult::input_gradient)) {
      resize_samples(queue_, precision_, call.samples, padded_.input, workspace, shape, input);
    }
    if (makes(ConvolutionResult::weight_gradient)) {
      accumulate(queue_, precision_, padded_.weight_count(), gradient, static_cast<float*>(weights));
    }
  }

  void execute(Call& call, const ConvolutionAddresses& addresses) {
    if (!call.binding || call.addresses != addresses) {
      call.binding = ConvolutionPlanner::bind(addresses);
      call.addresses = addresses;
    }
    planner_.execute(*call.plan, *call.binding);
  }

  ConvolutionStep step_;
  ConvGeometry padded_;
  Queue queue_;
  Precision precision_;
  ConvolutionPlanner& planner_;
  std::map<int64_t, std::vector<Call>> calls_;  ///< by pass size
  size_t gradient_offset_ = 0;
  size_t engine_offset_ = 0;
  size_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Operator> make_convolution(const ConvolutionStep& step, const OperatorContext& context,
                                           int64_t element_limit) {
  return std::make_unique<Convolution>(step, context, element_limit);
}

std::unique_ptr<Operator> operator_for(const Forward<ConvGeometry>& step, const OperatorContext& context) {
  return make_convolution({ConvolutionResult::output, step.geometry, step.x, step.weights, step.y}, context);
}

std::unique_ptr<Operator> operator_for(const BackwardData<ConvGeometry>& step, const OperatorContext& context) {
  return make_convolution({ConvolutionResult::input_gradient, step.geometry, step.dx, step.weights, step.dy}, context);
}

std::unique_ptr<Operator> operator_for(const BackwardWeights<ConvGeometry>& step, const OperatorContext& context) {
  return make_convolution({ConvolutionResult::weight_gradient, step.geometry, step.x, step.dweights, step.dy}, context);
}

}  // namespace hpctrain::cuda
