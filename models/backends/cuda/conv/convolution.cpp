#include "models/backends/cuda/conv/convolution.hpp"

#include <cstdlib>
#include <map>
#include <numeric>
#include <optional>

#include "models/backends/common/precision.hpp"
#include "models/backends/cuda/kernels/arrays.hpp"
#include "models/backends/cuda/kernels/folding.hpp"
#include "models/ops/gemm.hpp"

namespace hpctrain::models::cuda {
namespace {

/// Few cuDNN engines take asymmetric padding. So it is made symmetric, and if that would change the output's size, the
/// excess is written into a copy of the input.
ConvGeometry evenly_padded(ConvGeometry geometry) {
  SlidingWindow& window = geometry.window;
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

std::optional<Folding> folding_for(ConvolutionResult result, const ConvGeometry& geometry, Precision precision) {
  if (precision != Precision::bf16 || result == ConvolutionResult::input_gradient) return std::nullopt;
  const std::optional<Folding> folding = fold_narrow_input(geometry);
  // cuDNN would round each folded output's part of a weight gradient to bf16 before we could add them up.
  if (folding && folding->outputs > 1 && result == ConvolutionResult::weight_gradient) return std::nullopt;
  return folding;
}

/// The workspace holds a copy of the input if cuDNN needs it in another shape, then the weights if they are folded or
/// their gradient (cuDNN writes it as T, and we add it to the float one), and then cuDNN's own workspace.
class Convolution final : public Operator {
 public:
  Convolution(const ConvolutionStep& step, const OperatorContext& context, int64_t element_limit)
      : step_(step), queue_(context.queue), precision_(context.options.precision), planner_(context.planner) {
    int64_t input_elements = 0;
    int64_t weight_elements = 0;
    size_t engine_bytes = 0;
    for (const int64_t samples : context.options.pass_sizes) {
      for (const ConvolutionCall& part : convolution_calls(step, context.options, samples, element_limit)) {
        const Call& call = calls_[samples].emplace_back(Call{part, planner_.choose(part.problem)});
        const ConvGeometry& cudnn_view = part.problem.geometry;
        if (part.copies_input())
          input_elements = std::max(input_elements, part.slice.samples * cudnn_view.input.elements());
        if (copies_weights(part)) weight_elements = std::max(weight_elements, cudnn_view.weight_count());
        engine_bytes = std::max(engine_bytes, call.choice->workspace_room);
      }
    }
    const auto room_for = [&](int64_t elements) { return round_up(bytes_of(elements), memory_alignment); };
    weights_offset_ = room_for(input_elements);
    engine_offset_ = weights_offset_ + room_for(weight_elements);
    workspace_bytes_ = engine_offset_ + engine_bytes;
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    for (Call& call : calls_.at(pass.samples)) {
      copy_operands(call, buffers, workspace);
      planner_.execute(*call.choice, binding_of(call, buffers, workspace));
      deliver_result(call, buffers, workspace);
    }
  }

  void time_choices(const Addresses& buffers, std::byte* workspace, Waiter& waiter) override {
    for (auto& [samples, calls] : calls_) {
      for (Call& call : calls) {
        if (planner_.timer().has_timed(*call.choice)) continue;
        // Timing on zeros would mislead: a GPU draws less power on them, and so runs at a higher clock.
        const auto fill = [&](const Shape& shape, void* values) {
          fill_with_noise(queue_, precision_, call.slice.samples * shape.elements(), values);
        };
        if (!makes(ConvolutionResult::input_gradient)) fill(call.slice.geometry.input, input_of(call, buffers));
        if (!makes(ConvolutionResult::output)) fill(call.slice.geometry.output, output_of(call, buffers));
        copy_operands(call, buffers, workspace);
        planner_.timer().time(*call.choice, binding_of(call, buffers, workspace), waiter);
      }
    }
  }

 private:
  struct Call : ConvolutionCall {
    std::shared_ptr<EngineChoice> choice;
    ConvolutionAddresses addresses{};
    std::optional<Descriptor> binding;  ///< of `addresses`, which under an Engine never change
  };

  bool makes(ConvolutionResult result) const { return step_.result == result; }
  bool copies_weights(const ConvolutionCall& call) const {
    return call.folding || makes(ConvolutionResult::weight_gradient);
  }
  int64_t bytes_of(int64_t elements) const { return elements * static_cast<int64_t>(activation_bytes(precision_)); }
  std::byte* input_of(const Call& call, const Addresses& buffers) const {
    return buffers.of<std::byte>(step_.input) + bytes_of(call.slice.input_offset);
  }
  std::byte* output_of(const Call& call, const Addresses& buffers) const {
    return buffers.of<std::byte>(step_.output) + bytes_of(call.slice.output_offset);
  }

  const Descriptor& binding_of(Call& call, const Addresses& buffers, std::byte* workspace) const {
    const ConvolutionAddresses addresses{
        call.copies_input() ? workspace : input_of(call, buffers),
        copies_weights(call) ? workspace + weights_offset_ : buffers.of<std::byte>(step_.weights),
        output_of(call, buffers), call.choice->workspace_room > 0 ? workspace + engine_offset_ : nullptr};
    if (!call.binding || call.addresses != addresses) {
      call.binding = bind_addresses(addresses);
      call.addresses = addresses;
    }
    return *call.binding;
  }

  void copy_operands(const Call& call, const Addresses& buffers, std::byte* workspace) const {
    if (call.copies_input() && !makes(ConvolutionResult::input_gradient)) {
      const Shape& from = call.slice.geometry.input;
      const Shape& to = call.problem.geometry.input;
      const std::byte* input = input_of(call, buffers);
      if (call.folding) {
        fold_input(queue_, *call.folding, call.slice.samples, from, input, call.margin(1), to, workspace);
      } else {
        resize_samples(queue_, precision_, call.slice.samples, from, input, call.margin(1), to, workspace);
      }
    }
    if (call.folding && makes(ConvolutionResult::output)) {
      fold_weights(queue_, *call.folding, buffers.of<void>(step_.weights), workspace + weights_offset_);
    }
  }

  void deliver_result(const Call& call, const Addresses& buffers, std::byte* workspace) const {
    if (call.copies_input() && makes(ConvolutionResult::input_gradient)) {
      resize_samples(queue_, precision_, call.slice.samples, call.problem.geometry.input, workspace, call.margin(-1),
                     call.slice.geometry.input, input_of(call, buffers));
    }
    if (!makes(ConvolutionResult::weight_gradient)) return;
    auto* totals = buffers.of<float>(step_.weights);
    if (call.folding) {
      accumulate_folded(queue_, *call.folding, workspace + weights_offset_, totals);
    } else {
      accumulate(queue_, precision_, step_.geometry.weight_count(), workspace + weights_offset_, totals);
    }
  }

  ConvolutionStep step_;
  Queue queue_;
  Precision precision_;
  ConvolutionPlanner& planner_;
  std::map<int64_t, std::vector<Call>> calls_;  ///< by pass size
  size_t weights_offset_ = 0;
  size_t engine_offset_ = 0;
  size_t workspace_bytes_ = 0;
};

}  // namespace

Extent ConvolutionCall::margin(int64_t sign) const {
  const Extent& all = (folding ? folding->geometry : slice.geometry).window.padding_before;
  const Extent& left = problem.geometry.window.padding_before;
  return {sign * (all.d - left.d), sign * (all.h - left.h), sign * (all.w - left.w)};
}

bool ConvolutionCall::copies_input() const {
  Shape cudnn_view = problem.geometry.input;
  if (folding) {
    cudnn_view.extent.w *= folding->inputs;
    cudnn_view.channels /= folding->inputs;
  }
  return cudnn_view != slice.geometry.input || margin(1) != Extent{0, 0, 0};
}

std::vector<ConvolutionCall> convolution_calls(const ConvolutionStep& step, const OperatorOptions& options,
                                               int64_t samples, int64_t element_limit) {
  constexpr int64_t best_alignment = 32;
  const auto element_bytes = static_cast<int64_t>(activation_bytes(options.precision));
  const SliceBy side = step.result == ConvolutionResult::input_gradient ? SliceBy::input : SliceBy::output;
  std::vector<ConvolutionCall> calls;
  for (const ConvSlice& slice : slice_pass(step.geometry, samples, side, element_limit)) {
    const int64_t alignment =
        std::gcd(best_alignment, element_bytes * std::gcd(slice.input_offset, slice.output_offset));
    const std::optional<Folding> folding = folding_for(step.result, slice.geometry, options.precision);
    calls.push_back({slice,
                     folding,
                     {step.result, evenly_padded(folding ? folding->geometry : slice.geometry), slice.samples,
                      options.precision, options.deterministic, alignment}});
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

}  // namespace hpctrain::models::cuda
