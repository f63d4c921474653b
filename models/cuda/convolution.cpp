#include "models/cuda/convolution.hpp"

#include <cstdlib>
#include <map>
#include <numeric>
#include <optional>

#include "models/cuda/kernels/arrays.hpp"
#include "models/formulas/precision.hpp"

namespace hpctrain::cuda {
namespace {

/// Few engines take more padding on one side than on the other. Unless that changes no window, the excess becomes part
/// of the input.
ConvGeometry evenly_padded(ConvGeometry geometry) {
  Window& window = geometry.window;
  for (int axis = 0; axis < 3; ++axis) {
    int64_t& before = window.padding_before[axis];
    int64_t& after = window.padding_after[axis];
    const int64_t room = geometry.input.extent[axis] + 2 * before - reach(window, axis);
    if (room < 0 || room / window.stride[axis] + 1 != geometry.output.extent[axis]) {
      geometry.input.extent[axis] += std::abs(after - before);
      before = std::min(before, after);
    }
    after = before;
  }
  return geometry;
}

/// The workspace holds the padded input if there is one, then the weights' gradient if that is the result (cuDNN
/// writes it as T, and we add it to the float one), and then cuDNN's own share.
class Convolution final : public Operator {
 public:
  Convolution(const ConvolutionStep& step, const OperatorContext& context, int64_t element_limit)
      : step_(step), queue_(context.queue), precision_(context.options.precision), planner_(context.planner) {
    int64_t padded_elements = 0;
    size_t engine_bytes = 0;
    for (const int64_t samples : context.options.pass_sizes) {
      for (const ConvolutionCall& part : convolution_calls(step, context.options, samples, element_limit)) {
        const Call& call =
            calls_[samples].emplace_back(Call{part.slice, part.problem.geometry, &planner_.plan(part.problem)});
        if (call.pads_input())
          padded_elements = std::max(padded_elements, call.slice.samples * call.padded.input.elements());
        engine_bytes = std::max(engine_bytes, call.plan->workspace_bytes);
      }
    }
    const auto room_for = [&](int64_t elements) { return round_up(bytes_of(elements), memory_alignment); };
    gradient_offset_ = room_for(padded_elements);
    engine_offset_ =
        gradient_offset_ + (makes(ConvolutionResult::weight_gradient) ? room_for(step.geometry.weight_count()) : 0);
    workspace_bytes_ = engine_offset_ + engine_bytes;
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    for (Call& call : calls_.at(pass.samples)) run_call(call, buffers, workspace);
  }

 private:
  struct Call {
    ConvSlice slice;
    ConvGeometry padded;
    const ConvolutionPlan* plan;
    ConvolutionAddresses addresses{};
    std::optional<Descriptor> binding;  ///< of `addresses`, which seldom change

    bool pads_input() const { return padded.input != slice.geometry.input; }
    /// Where the input starts in the padded one, times `sign`.
    Extent margin(int64_t sign) const {
      const Extent& all = slice.geometry.window.padding_before;
      const Extent& left = padded.window.padding_before;
      return {sign * (all.d - left.d), sign * (all.h - left.h), sign * (all.w - left.w)};
    }
  };

  bool makes(ConvolutionResult result) const { return step_.result == result; }
  int64_t bytes_of(int64_t elements) const { return elements * static_cast<int64_t>(activation_bytes(precision_)); }

  void run_call(Call& call, const Addresses& buffers, std::byte* workspace) {
    const ConvSlice& slice = call.slice;
    std::byte* input = buffers.of<std::byte>(step_.input) + bytes_of(slice.input_offset);
    std::byte* output = buffers.of<std::byte>(step_.output) + bytes_of(slice.output_offset);
    void* weights = buffers.of<void>(step_.weights);
    void* gradient = workspace + gradient_offset_;

    if (call.pads_input() && !makes(ConvolutionResult::input_gradient)) {
      resize_samples(queue_, precision_, slice.samples, slice.geometry.input, input, call.margin(1), call.padded.input,
                     workspace);
    }
    execute(call,
            {call.pads_input() ? workspace : input, makes(ConvolutionResult::weight_gradient) ? gradient : weights,
             output, call.plan->workspace_bytes > 0 ? workspace + engine_offset_ : nullptr});
    if (call.pads_input() && makes(ConvolutionResult::input_gradient)) {
      resize_samples(queue_, precision_, slice.samples, call.padded.input, workspace, call.margin(-1),
                     slice.geometry.input, input);
    }
    if (makes(ConvolutionResult::weight_gradient)) {
      accumulate(queue_, precision_, step_.geometry.weight_count(), gradient, static_cast<float*>(weights));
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
  Queue queue_;
  Precision precision_;
  ConvolutionPlanner& planner_;
  std::map<int64_t, std::vector<Call>> calls_;  ///< by pass size
  size_t gradient_offset_ = 0;
  size_t engine_offset_ = 0;
  size_t workspace_bytes_ = 0;
};

}  // namespace

std::vector<ConvolutionCall> convolution_calls(const ConvolutionStep& step, const OperatorOptions& options,
                                               int64_t samples, int64_t element_limit) {
  constexpr int64_t best_alignment = 32;
  const auto element_bytes = static_cast<int64_t>(activation_bytes(options.precision));
  const SliceBy side = step.result == ConvolutionResult::input_gradient ? SliceBy::input : SliceBy::output;
  std::vector<ConvolutionCall> calls;
  for (const ConvSlice& slice : slice_pass(step.geometry, samples, side, element_limit)) {
    const int64_t alignment =
        std::gcd(best_alignment, element_bytes * std::gcd(slice.input_offset, slice.output_offset));
    calls.push_back({slice,
                     {step.result, evenly_padded(slice.geometry), slice.samples, options.precision,
                      options.deterministic, alignment}});
  }
  return calls;
}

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
