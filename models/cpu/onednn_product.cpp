#include <map>
#include <string>
#include <utility>

#include "core/error.hpp"
#include "models/cpu/host_memory.hpp"
#include "models/cpu/onednn_primitive.hpp"
#include "models/cpu/parallel.hpp"

namespace hpctrain::cpu {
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

/// How a product is done for one pass size. The primitives' scratch memory starts the workspace.
struct Route {
  Primitive product;
  std::optional<Primitive> reorder;  ///< of the weights, or of their gradient
  StandIn input, weights, output;
  int weights_layout = 0;  ///< equal for routes that can share reordered weights
  /// oneDNN's bf16 weight gradient can multiply scratch memory that it never wrote by zero, so a NaN there would
  /// spread.
  bool clears_scratch = false;
  size_t workspace_bytes = 0;

  StandIn reserve(const dnnl::memory::desc& layout) {
    const size_t offset = std::exchange(workspace_bytes, workspace_bytes + aligned_size(layout.get_size()));
    return {offset, static_cast<int64_t>(layout.get_size() / sizeof(float))};
  }
};

/// In bf16 if that is wanted and fast. Without bf16 instructions oneDNN at best emulates them, slower than it does
/// fp32.
std::pair<Primitive, DataType> choose_primitive(const Product& product, int64_t samples, Precision precision,
                                                const dnnl::stream& stream) {
  if (precision == Precision::bf16 && has_bf16_instructions()) {
    std::optional<Primitive> native = Primitive::of_product(product, samples, DataType::bf16, stream);
    if (native && !native->is_reference()) return {std::move(*native), DataType::bf16};
  }
  std::optional<Primitive> wide = Primitive::of_product(product, samples, DataType::f32, stream);
  if (!wide) throw dnnl::error(dnnl_unimplemented, "it has no implementation");
  return {std::move(*wide), DataType::f32};
}

Route plan_route(const Product& product, int64_t samples, Precision precision, const dnnl::stream& stream) {
  auto [primitive, type] = choose_primitive(product, samples, precision, stream);
  Route route{std::move(primitive)};
  const bool adds = product.direction == Direction::backward_weights;
  const dnnl::memory::desc ours = plan_weights_layout(product, adds ? DataType::f32 : type);
  const dnnl::memory::desc theirs = route.product.layout(1);
  if (ours != theirs) route.reorder = Primitive::of_reorder(adds ? theirs : ours, adds ? ours : theirs, adds, stream);
  route.workspace_bytes =
      aligned_size(std::max(route.product.scratch_bytes(), route.reorder ? route.reorder->scratch_bytes() : 0));

  route.clears_scratch = adds && type == DataType::bf16;

  const bool widens = precision == Precision::bf16 && type == DataType::f32;
  if (widens) {
    route.input = route.reserve(route.product.layout(0));
    route.output = route.reserve(route.product.layout(2));
  }
  if (adds || widens) route.weights = route.reserve(adds ? theirs : ours);
  return route;
}

class OneDnnProduct final : public Operator {
 public:
  OneDnnProduct(const Product& product, const OperatorOptions& options) : product_(product) {
    const dnnl::stream stream(engine_);
    std::vector<dnnl::memory::desc> layouts;
    size_t reordered_bytes = 0;
    for (const int64_t samples : options.pass_sizes) {
      Route route = plan_route(product, samples, options.precision, stream);
      layouts.push_back(route.product.layout(1));
      route.weights_layout = static_cast<int>(std::ranges::find(layouts, layouts.back()) - layouts.begin());
      if (route.reorder) reordered_bytes = std::max(reordered_bytes, layouts.back().get_size());
      workspace_bytes_ = std::max(workspace_bytes_, route.workspace_bytes);
      routes_.emplace(samples, std::move(route));
    }
    if (product.direction != Direction::backward_weights) reordered_weights_ = allocate_pages(reordered_bytes);
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    Route& route = routes_.at(pass.samples);
    void* input = buffers.of<void>(product_.input);
    void* weights = buffers.of<void>(product_.weights);
    void* output = buffers.of<void>(product_.output);
    const Direction direction = product_.direction;
    if (pass.new_weights) reordered_layout_.reset();

    const void* their_weights = direction == Direction::backward_weights ? workspace + route.weights.offset
                                                                         : prepare_weights(route, weights, workspace);
    if (direction != Direction::backward_data) route.input.widen(input, workspace);
    if (direction != Direction::forward) route.output.widen(output, workspace);
    if (route.clears_scratch) clear_in_parallel(workspace, static_cast<int64_t>(route.product.scratch_bytes()));
    route.product.run({route.input.place_of(input, workspace), their_weights, route.output.place_of(output, workspace)},
                      workspace);
    switch (direction) {
      case Direction::forward: return route.output.round(output, workspace);
      case Direction::backward_data: return route.input.round(input, workspace);
      case Direction::backward_weights: return add_gradient(route, their_weights, weights, workspace);
    }
  }

 private:
  const void* prepare_weights(Route& route, void* weights, std::byte* workspace) {
    if (route.reorder && reordered_layout_ == route.weights_layout) return reordered_weights_.get();
    route.weights.widen(weights, workspace);
    const void* plain = route.weights.place_of(weights, workspace);
    if (!route.reorder) return plain;
    route.reorder->run({plain, reordered_weights_.get()}, workspace);
    reordered_layout_ = route.weights_layout;
    return reordered_weights_.get();
  }

  static void add_gradient(Route& route, const void* gradient, void* sum, std::byte* workspace) {
    if (route.reorder) return route.reorder->run({gradient, sum}, workspace);
    add_in_parallel(static_cast<const float*>(gradient), static_cast<float*>(sum), route.weights.count);
  }

  Product product_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  std::map<int64_t, Route> routes_;
  size_t workspace_bytes_ = 0;
  Memory reordered_weights_;
  std::optional<int> reordered_layout_;  ///< of `reordered_weights_`, while they are current
};

std::string describe_layer(const Product& product) {
  if (const auto* conv = std::get_if<ConvGeometry>(&product.geometry)) {
    return "the convolution from " + to_string(conv->input) + " to " + to_string(conv->output);
  }
  const auto& linear = std::get<LinearGeometry>(product.geometry);
  return "the linear layer from " + std::to_string(linear.inputs) + " to " + std::to_string(linear.outputs);
}

}  // namespace

OperatorPointer make_onednn_product(const Product& product, const OperatorOptions& options) {
  try {
    return std::make_unique<OneDnnProduct>(product, options);
  } catch (const dnnl::error& fault) {
    throw Error(ExitCode::unavailable, "oneDNN cannot run " + describe_layer(product) + ": " + fault.what(),
                "Lower train.micro_batch, or build with a newer oneDNN.");
  }
}

}  // namespace hpctrain::cpu
