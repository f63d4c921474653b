#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "core/error.hpp"
#include "models/backends/conv_slices.hpp"
#include "models/backends/cpu/conv/onednn_primitive.hpp"
#include "models/backends/cpu/device/parallel.hpp"

namespace hpctrain::models::cpu {
namespace {

template <typename From, typename To>
void convert_in_parallel(const void* from, void* to, int64_t count) {
  for_each_block(count, task_elements, [=](int64_t begin, int64_t end) {
    convert(static_cast<const From*>(from) + begin, static_cast<To*>(to) + begin, end - begin);
  });
}

void add_in_parallel(const float* from, float* to, int64_t count) {
  for_each_block(count, task_elements, [=](int64_t begin, int64_t end) {
    HPCTRAIN_INDEPENDENT
    for (int64_t i = begin; i < end; ++i) to[i] += from[i];
  });
}

void clear_in_parallel(std::byte* memory, int64_t bytes) {
  for_each_block(bytes, 4 * task_elements,
                 [=](int64_t begin, int64_t end) { std::fill(memory + begin, memory + end, std::byte{}); });
}

/// An fp32 copy of one of the plan's tensors, in the workspace. It is empty where oneDNN uses the tensor itself.
struct FloatCopy {
  size_t offset = 0;
  int64_t count = 0;

  void* place_of(void* tensor, std::byte* workspace) const { return count > 0 ? workspace + offset : tensor; }
  void widen(const void* tensor, std::byte* workspace) const {
    if (count > 0) convert_in_parallel<BFloat16, float>(tensor, workspace + offset, count);
  }
  void round(void* tensor, const std::byte* workspace) const {
    if (count > 0) convert_in_parallel<float, BFloat16>(workspace + offset, tensor, count);
  }
};

/// The primitives and copies that run a convolution for one size of slice. Their scratch memory starts the workspace.
struct SlicePlan {
  Primitive convolution;
  std::optional<Primitive> reorder;  ///< of the weights, or of their gradient
  FloatCopy input, weights, output;
  size_t reordered_weights = 0;  ///< their offset in the workspace
  /// oneDNN's bf16 weight gradient can multiply scratch memory that it never wrote by zero, so a NaN there would
  /// spread.
  bool clears_scratch = false;
  size_t workspace_bytes = 0;

  FloatCopy reserve(const dnnl::memory::desc& layout) {
    const size_t offset = std::exchange(workspace_bytes, workspace_bytes + aligned_size(layout.get_size()));
    return {offset, static_cast<int64_t>(layout.get_size() / sizeof(float))};
  }
};

/// Whether a tensor is too large for all of oneDNN's kernels but its fp32 GEMM, which indexes with 64 bits.
bool is_huge(const Convolution& convolution, int64_t samples) {
  const ConvGeometry conv = as_conv(convolution);
  return std::max({samples * conv.input.elements(), samples * conv.output.elements(), conv.weight_count()}) > INT32_MAX;
}

/// Picks bf16 if that is wanted and native. Without bf16 instructions oneDNN at best emulates them, slower than fp32.
std::pair<Primitive, DataType> choose_primitive(const Convolution& convolution, int64_t samples, Precision precision,
                                                const dnnl::stream& stream) {
  const bool huge = is_huge(convolution, samples);
  if (huge && std::holds_alternative<ConvGeometry>(convolution.geometry)) {
    throw dnnl::error(dnnl_unimplemented, "its weights, or the planes under one window, hold 2^31 values or more");
  }
  if (precision == Precision::bf16 && has_bf16_instructions() && !huge) {
    std::optional<Primitive> native = Primitive::of_convolution(convolution, samples, DataType::bf16, stream);
    if (native && !native->is_reference()) return {std::move(*native), DataType::bf16};
  }
  std::optional<Primitive> wide = Primitive::of_convolution(convolution, samples, DataType::f32, stream);
  if (!wide) throw dnnl::error(dnnl_unimplemented, "it has no implementation");
  return {std::move(*wide), DataType::f32};
}

SlicePlan plan_slice(const Convolution& convolution, int64_t samples, Precision precision, const dnnl::stream& stream) {
  auto [primitive, type] = choose_primitive(convolution, samples, precision, stream);
  SlicePlan plan{std::move(primitive)};
  const bool adds = convolution.direction == Direction::backward_weights;
  const dnnl::memory::desc ours = plan_weights_layout(convolution, adds ? DataType::f32 : type);
  const dnnl::memory::desc theirs = plan.convolution.layout(1);
  if (ours != theirs) plan.reorder = Primitive::of_reorder(adds ? theirs : ours, adds ? ours : theirs, adds, stream);
  plan.workspace_bytes =
      aligned_size(std::max(plan.convolution.scratch_bytes(), plan.reorder ? plan.reorder->scratch_bytes() : 0));

  plan.clears_scratch = adds && type == DataType::bf16;

  const bool widens = precision == Precision::bf16 && type == DataType::f32;
  if (widens) {
    plan.input = plan.reserve(plan.convolution.layout(0));
    plan.output = plan.reserve(plan.convolution.layout(2));
  }
  if (adds || widens) plan.weights = plan.reserve(adds ? theirs : ours);
  if (plan.reorder && !adds) plan.reordered_weights = plan.reserve(theirs).offset;
  return plan;
}

/// The two slices must be of the same layer.
bool have_same_sizes(const ConvSlice& a, const ConvSlice& b) {
  const auto sizes = [](const ConvSlice& slice) {
    const auto& [input, output, window, groups] = slice.geometry;
    return std::tie(slice.samples, input, output, window.padding_before, window.padding_after);
  };
  return sizes(a) == sizes(b);
}

class OneDnnConvolution final : public Operator {
 public:
  OneDnnConvolution(const Convolution& convolution, const OperatorOptions& options, int64_t element_limit)
      : convolution_(convolution), precision_(options.precision) {
    const SliceBy side = convolution.direction == Direction::backward_data ? SliceBy::input : SliceBy::output;
    for (const int64_t samples : options.pass_sizes) {
      for (const ConvSlice& slice : slice_pass(as_conv(convolution), samples, side, element_limit)) {
        calls_[samples].push_back({slice.input_offset, slice.output_offset, plan_for(slice)});
      }
    }
    for (const SlicePlan& plan : plans_) workspace_bytes_ = std::max(workspace_bytes_, plan.workspace_bytes);
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const size_t bytes = activation_bytes(precision_);
    for (const Call& call : calls_.at(pass.samples)) {
      run_plan(plans_[call.plan], buffers.of<std::byte>(convolution_.input) + call.input_offset * bytes,
               buffers.of<void>(convolution_.weights),
               buffers.of<std::byte>(convolution_.output) + call.output_offset * bytes, workspace);
    }
  }

 private:
  struct Call {
    int64_t input_offset, output_offset;
    size_t plan;
  };

  size_t plan_for(const ConvSlice& slice) {
    const auto known =
        std::ranges::find_if(planned_slices_, [&](const ConvSlice& each) { return have_same_sizes(each, slice); });
    if (known != planned_slices_.end()) return known - planned_slices_.begin();
    Convolution part = convolution_;
    if (auto* conv = std::get_if<ConvGeometry>(&part.geometry)) *conv = slice.geometry;
    plans_.push_back(plan_slice(part, slice.samples, precision_, stream_));
    planned_slices_.push_back(slice);
    return plans_.size() - 1;
  }

  void run_plan(SlicePlan& plan, void* input, void* weights, void* output, std::byte* workspace) {
    const Direction direction = convolution_.direction;
    const void* their_weights = direction == Direction::backward_weights ? workspace + plan.weights.offset
                                                                         : prepare_weights(plan, weights, workspace);
    if (direction != Direction::backward_data) plan.input.widen(input, workspace);
    if (direction != Direction::forward) plan.output.widen(output, workspace);
    if (plan.clears_scratch) clear_in_parallel(workspace, static_cast<int64_t>(plan.convolution.scratch_bytes()));
    plan.convolution.run(
        {plan.input.place_of(input, workspace), their_weights, plan.output.place_of(output, workspace)}, workspace);
    switch (direction) {
      case Direction::forward: return plan.output.round(output, workspace);
      case Direction::backward_data: return plan.input.round(input, workspace);
      case Direction::backward_weights: return add_gradient(plan, their_weights, weights, workspace);
    }
  }

  static const void* prepare_weights(SlicePlan& plan, void* weights, std::byte* workspace) {
    plan.weights.widen(weights, workspace);
    const void* plain = plan.weights.place_of(weights, workspace);
    if (!plan.reorder) return plain;
    plan.reorder->run({plain, workspace + plan.reordered_weights}, workspace);
    return workspace + plan.reordered_weights;
  }

  static void add_gradient(SlicePlan& plan, const void* gradient, void* sum, std::byte* workspace) {
    if (plan.reorder) return plan.reorder->run({gradient, sum}, workspace);
    add_in_parallel(static_cast<const float*>(gradient), static_cast<float*>(sum), plan.weights.count);
  }

  Convolution convolution_;
  Precision precision_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  std::vector<SlicePlan> plans_;
  std::vector<ConvSlice> planned_slices_;       ///< the slice that each route was planned for
  std::map<int64_t, std::vector<Call>> calls_;  ///< by pass size
  size_t workspace_bytes_ = 0;
};

std::string describe_layer(const Convolution& convolution) {
  if (const auto* conv = std::get_if<ConvGeometry>(&convolution.geometry)) {
    return "the convolution from " + to_string(conv->input) + " to " + to_string(conv->output);
  }
  const auto& linear = std::get<LinearGeometry>(convolution.geometry);
  return "the linear layer from " + std::to_string(linear.inputs) + " to " + std::to_string(linear.outputs);
}

}  // namespace

OperatorPointer make_onednn_convolution(const Convolution& convolution, const OperatorOptions& options,
                                        int64_t element_limit) {
  try {
    return std::make_unique<OneDnnConvolution>(convolution, options, element_limit);
  } catch (const dnnl::error& fault) {
    throw Error(ExitCode::unavailable, "oneDNN cannot run " + describe_layer(convolution) + ": " + fault.what(),
                "Lower train.micro_batch, or build with a newer oneDNN.");
  }
}

}  // namespace hpctrain::models::cpu
