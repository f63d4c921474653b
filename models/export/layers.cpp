#include <algorithm>

#include "models/export/translation.hpp"
#include "models/ops/batch_norm.hpp"
#include "models/ops/bias.hpp"
#include "models/ops/gemm.hpp"
#include "models/ops/global_avg_pool.hpp"
#include "models/ops/group_norm.hpp"
#include "models/ops/layer_norm.hpp"
#include "models/ops/matmul.hpp"
#include "models/ops/softmax.hpp"
#include "models/ops/sum.hpp"
#include "models/ops/window_sum.hpp"

// Products, pools, norms and sums in ONNX.

namespace hpctrain::models::to_onnx {
namespace {

std::vector<Attribute> window_attributes(const SlidingWindow& window, int rank) {
  Ints pads = spatial_sizes(window.padding_before, rank);
  for (const int64_t after : spatial_sizes(window.padding_after, rank)) pads.push_back(after);
  return {{"kernel_shape", spatial_sizes(window.kernel, rank)},
          {"strides", spatial_sizes(window.stride, rank)},
          {"pads", pads}};
}

Name convolution(const ops::ConvOp& op, const Site& site) {
  const ConvGeometry& conv = op.geometry;
  const int rank = conv.input.rank;
  SlidingWindow window = conv.window;
  // A transpose gives all that its windows reach, less the padding. Positions beyond those are its output padding.
  Extent beyond{0, 0, 0};
  for (int axis = 0; op.transposed && axis < 3; ++axis) {
    const int64_t span = (window.kernel[axis] - 1) * window.dilation[axis] + 1;
    const int64_t reach = (op.from.extent[axis] - 1) * window.stride[axis] + span;
    const int64_t spare = reach - window.padding_before[axis] - op.to.extent[axis];
    window.padding_after[axis] = std::max<int64_t>(spare, 0);
    beyond[axis] = std::max<int64_t>(-spare, 0);
  }
  std::vector<Attribute> attributes = window_attributes(window, rank);
  attributes.insert(attributes.end(), {{"dilations", spatial_sizes(window.dilation, rank)}, {"group", conv.groups}});
  if (op.transposed) attributes.push_back({"output_padding", spatial_sizes(beyond, rank)});
  Axes weights{{conv.output.channels}, {conv.input.channels / conv.groups}};
  for (const int64_t size : spatial_sizes(window.kernel, rank)) weights.push_back({size});
  return site.add(op.transposed ? "ConvTranspose" : "Conv", {site.input(0), site.input(1, weights)}, attributes);
}

/// Applies `function` to the first input with `axis` moved to the end, and moves that back.
template <typename Function>
Name along_last_axis(const Site& site, int axis, const Function& function) {
  const Layout order = with_innermost(site.input_axes(0).size(), axis);
  return site.add.transpose(function(site.add.transpose(site.input(0), order)), ops::inverse_order(order));
}

Name linear(const ops::LinearOp& op, const Site& site) {
  Builder& add = site.add;
  const Axis inputs{op.geometry.inputs}, outputs{op.geometry.outputs};
  const Name weights = site.input(1, {outputs, inputs});
  if (op.geometry.rows > 1)
    return along_last_axis(site, 1, [&](const Name& x) { return add("MatMul", {x, add.transpose(weights, {1, 0})}); });
  const Name y = add("Gemm", {site.input(0, {sample_axis, inputs}), weights}, {{"transB", int64_t{1}}});
  return op.to.rank == 0 ? y : add.reshape(y, site.output_axes());
}

Name matrix_product(const ops::MatMulOp& op, const Site& site) {
  const Name second = op.transposes_second ? site.add.transpose(site.input(1), {0, 2, 1}) : site.input(1);
  return site.add.scale(site.add("MatMul", {site.input(0), second}), op.factor);
}

/// An input that has a number for each channel, as a vector and as it broadcasts to the output.
Name channel_vector(const Site& site, size_t index) { return site.input(index, {site.output_axes()[1]}); }
Name channel_operand(const Site& site, size_t index) {
  Axes axes(site.output_axes().size() - 1);
  axes[0] = site.output_axes()[1];
  return site.input(index, axes);
}

Name bias(const ops::BiasOp& /*op*/, const Site& site) {
  return site.add("Add", {site.input(0), channel_operand(site, 1)});
}

Name batch_norm(const ops::BatchNormOp& op, const Site& site) {
  std::vector<Name> inputs{site.input(0)};
  while (inputs.size() < site.node.inputs.size()) inputs.push_back(channel_vector(site, inputs.size()));
  return site.add("BatchNormalization", inputs, {{"epsilon", op.eps}});
}

// Opset 17 has no group norm, but each group is one channel of an instance norm.
Name group_norm(const ops::GroupNormOp& op, const Site& site) {
  Builder& add = site.add;
  const Axis groups{op.groups}, members{Type{.axes = site.output_axes()}.flat().size / op.groups};
  const auto all = [&](float value) { return add.floats(std::vector(op.groups, value), {groups}); };
  const Name normal = add("InstanceNormalization", {site.input(0, {sample_axis, groups, members}), all(1), all(0)},
                          {{"epsilon", op.eps}});
  const Name scaled = add("Mul", {add.reshape(normal, site.output_axes()), channel_operand(site, 1)});
  return add("Add", {scaled, channel_operand(site, 2)});
}

Name layer_norm(const ops::LayerNormOp& op, const Site& site) {
  const Axes vector{site.output_axes()[op.axis]};
  return along_last_axis(site, op.axis, [&](const Name& x) {
    return site.add("LayerNormalization", {x, site.input(1, vector), site.input(2, vector)}, {{"epsilon", op.eps}});
  });
}

Name softmax(const ops::SoftmaxOp& op, const Site& site) {
  return site.add("Softmax", {site.input(0)}, {{"axis", int64_t{op.axis}}});
}

Name summed(const ops::SumOp& /*op*/, const Site& site) {
  Ints reduced;
  for (int64_t axis = 0; axis < std::ssize(site.output_axes()); ++axis) {
    if (site.output_axes()[axis] != site.input_axes(0)[axis]) reduced.push_back(axis);
  }
  return site.add.sum(site.input(0), reduced);
}

Name max_pool(const ops::MaxPoolOp& op, const Site& site) {
  return site.add("MaxPool", {site.input(0)}, window_attributes(op.geometry.window, op.geometry.input.rank));
}

Name global_average_pool(const ops::GlobalAvgPoolOp& /*op*/, const Site& site) {
  return site.input_axes(0) == site.output_axes() ? Name() : site.add("GlobalAveragePool", {site.input(0)});
}

/// The only transpose that a front end makes is `upsample`, whose windows tile its output.
Name window_sum(const ops::WindowSumOp& op, const Site& site) {
  Builder& add = site.add;
  const SlidingWindow& window = op.geometry.window;
  const int rank = op.geometry.input.rank;
  if (op.transposed) {
    std::vector<float> factors{1, 1};
    for (const int64_t factor : spatial_sizes(window.stride, rank)) factors.push_back(factor);
    const Name y = add("Resize", {site.input(0), "", add.floats(factors, {{rank + 2}})},
                       {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
    return add.scale(y, op.factor);
  }
  std::vector<Attribute> attributes = window_attributes(window, rank);
  attributes.push_back({"count_include_pad", int64_t{1}});
  return add.scale(add("AveragePool", {site.input(0)}, attributes), op.factor / (1.0F / window.kernel.volume()));
}

}  // namespace

Rules layer_rules() {
  return {rule<ops::ConvOp, convolution>(),
          rule<ops::LinearOp, linear>(),
          rule<ops::MatMulOp, matrix_product>(),
          rule<ops::BiasOp, bias>(),
          rule<ops::BatchNormOp, batch_norm>(),
          rule<ops::GroupNormOp, group_norm>(),
          rule<ops::LayerNormOp, layer_norm>(),
          rule<ops::SoftmaxOp, softmax>(),
          rule<ops::SumOp, summed>(),
          rule<ops::MaxPoolOp, max_pool>(),
          rule<ops::WindowSumOp, window_sum>(),
          rule<ops::GlobalAvgPoolOp, global_average_pool>()};
}

}  // namespace hpctrain::models::to_onnx
