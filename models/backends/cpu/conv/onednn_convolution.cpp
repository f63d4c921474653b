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

/// Floats in the workspace that stand in for one of the plan's tensors. There are none where oneDNN uses that itself.
struct StandIn {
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

/// How a product is done for one size of slice. The primitives' scratch memory starts the workspace.
struct Route {
  Primitive convolution;
  std::optional<Primitive> reorder;  ///< of the weights, or of their gradient
  StandIn input, weights, output;
  size_t reordered_weights = 0;  ///< their offset in the workspace
  /// oneDNN's bf16 weight gradient can multiply scratch memory that it never wrote by zero, so a NaN there would
  /// spread.
  bool clears_scratch = false;
  size_t workspace_bytes = 0;

  StandIn reserve(const dnnl::memory::desc& layout) {
    const size_t offset = std::exchange(workspace_bytes, workspace_bytes + aligned_size(layout.get_size()));
    return {offset, static_cast<int64_t>(layout.get_size() / sizeof(float))};
  }
};

/// Whether a tensor is beyond all of oneDNN's kernels but its fp32 matrix product, which indexes with 64 bits.
bool is_huge(const Convolution& convolution, int64_t samples) {
  const ConvGeometry conv = as_conv(convolution);
  return std::max({samples * conv.input.elements(), samples * conv.output.elements(), conv.weight_count()}) > INT32_MAX;
}

/// In bf16 if that is wanted and fast. Without bf16 instructions oneDNN at best emulates them, slower than it does
/// fp32.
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

Route plan_route(const Convolution& convolution, int64_t samples, Precision precision, const dnnl::stream& stream) {
  auto [primitive, type] = choose_primitive(convolution, samples, precision, stream);
  Route route{std::move(primitive)};
  const bool adds = convolution.direction == Direction::backward_weights;
  const dnnl::memory::desc ours = plan_weights_layout(convolution, adds ? DataType::f32 : type);
  const dnnl::memory::desc theirs = route.convolution.layout(1);
  if (ours != theirs) route.reorder = Primitive::of_reorder(adds ? theirs : ours, adds ? ours : theirs, adds, stream);
  route.workspace_bytes =
      aligned_size(std::max(route.convolution.scratch_bytes(), route.reorder ? route.reorder->scratch_bytes() : 0));

  route.clears_scratch = adds && type == DataType::bf16;

  const bool widens = precision == Precision::bf16 && type == DataType::f32;
  if (widens) {
    route.input = route.reserve(route.convolution.layout(0));
    route.output = route.reserve(route.convolution.layout(2));
  }
  if (adds || widens) route.weights = route.reserve(adds ? theirs : ours);
  if (route.reorder && !adds) route.reordered_weights = route.reserve(theirs).offset;
  return route;
}

/// Of two slices of one layer.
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
        calls_[samples].push_back({slice.input_offset, slice.output_offset, route_for(slice)});
      }
    }
    for (const Route& route : routes_) workspace_bytes_ = std::max(workspace_bytes_, route.workspace_bytes);
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const size_t bytes = activation_bytes(precision_);
    for (const Call& call : calls_.at(pass.samples)) {
      run_route(routes_[call.route], buffers.of<std::byte>(convolution_.input) + call.input_offset * bytes,
                buffers.of<void>(convolution_.weights),
                buffers.of<std::byte>(convolution_.output) + call.output_offset * bytes, workspace);
    }
  }

 private:
  struct Call {
    int64_t input_offset, output_offset;
    size_t route;
  };

  size_t route_for(const ConvSlice& slice) {
    const auto known =
        std::ranges::find_if(routed_, [&](const ConvSlice& each) { return have_same_sizes(each, slice); });
    if (known != routed_.end()) return known - routed_.begin();
    Convolution part = convolution_;
    if (auto* conv = std::get_if<ConvGeometry>(&part.geometry)) *conv = slice.geometry;
    routes_.push_back(plan_route(part, slice.samples, precision_, stream_));
    routed_.push_back(slice);
    return routes_.size() - 1;
  }

  void run_route(Route& route, void* input, void* weights, void* output, std::byte* workspace) {
    const Direction direction = convolution_.direction;
    const void* their_weights = direction == Direction::backward_weights ? workspace + route.weights.offset
                                                                         : prepare_weights(route, weights, workspace);
    if (direction != Direction::backward_data) route.input.widen(input, workspace);
    if (direction != Direction::forward) route.output.widen(output, workspace);
    if (route.clears_scratch) clear_in_parallel(workspace, static_cast<int64_t>(route.convolution.scratch_bytes()));
    route.convolution.run(
        {route.input.place_of(input, workspace), their_weights, route.output.place_of(output, workspace)}, workspace);
    switch (direction) {
      case Direction::forward: return route.output.round(output, workspace);
      case Direction::backward_data: return route.input.round(input, workspace);
      case Direction::backward_weights: return add_gradient(route, their_weights, weights, workspace);
    }
  }

  static const void* prepare_weights(Route& route, void* weights, std::byte* workspace) {
    route.weights.widen(weights, workspace);
    const void* plain = route.weights.place_of(weights, workspace);
    if (!route.reorder) return plain;
    route.reorder->run({plain, workspace + route.reordered_weights}, workspace);
    return workspace + route.reordered_weights;
  }

  static void add_gradient(Route& route, const void* gradient, void* sum, std::byte* workspace) {
    if (route.reorder) return route.reorder->run({gradient, sum}, workspace);
    add_in_parallel(static_cast<const float*>(gradient), static_cast<float*>(sum), route.weights.count);
  }

  Convolution convolution_;
  Precision precision_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  std::vector<Route> routes_;
  std::vector<ConvSlice> routed_;               ///< the slice that each route was planned for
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
