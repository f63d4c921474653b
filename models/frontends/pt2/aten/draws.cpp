#include <algorithm>

#include "models/frontends/pt2/aten/rules.hpp"
#include "models/frontends/pt2/batch_view.hpp"
#include "models/ops/concat.hpp"
#include "models/ops/dropout.hpp"
#include "models/ops/elementwise/comparisons.hpp"

// Every draw becomes a dropout of values that have their samples first, so it follows the sample on any rank.

namespace hpctrain::models::pt2 {
namespace {

/// Makes a mask of dropout's factors. In evaluation those are 1, and it gives the mask's mean.
struct DrawnMaskOp final : CompositeOp {
  explicit DrawnMaskOp(float chance) : mean(chance) {}

  std::string name() const override { return "bernoulli"; }
  Types infer_types(const Types& inputs) const override { return {inputs[0]}; }
  Value decompose(Graph& graph, const Values& inputs) const override {
    if (!graph.training) return ops::apply<ops::Scale>(graph, inputs[0], mean);
    return ops::apply<ops::Greater>(graph, inputs[0], ops::apply<ops::Zero>(graph, inputs[0]));
  }

  float mean;
};

uint32_t stream_of(const Call& call) { return random_stream(call.node.outputs.at(0)); }

/// It has `axes`, in which the samples lie as they do in `like`.
Tensor ones(const Tensor& like, const Axes& axes) {
  Tensor result = expand(scalar(*like.scope, 1), axes);
  result.run = like.run;
  return result;
}

/// Whether it is a drawn mask, which has at most been moved about since.
bool is_drawn(const Tensor& x) {
  const Node* node = x.value ? x.graph().producer(x.value) : nullptr;
  while (node && (node->as<ops::PermuteOp>() || node->as<ops::ReshapeOp>() || node->as<ops::SliceOp>() ||
                  node->op->name() == ops::Copy::name))
    node = x.graph().producer(node->inputs[0]);
  return node && node->as<DrawnMaskOp>();
}

/// The axis that most likely is innermost in memory, and so needs no copy to be the channels.
int likely_channels(const Tensor& x) {
  if (const auto order = pending_permutation(x)) return ops::inverse_order(*order)[1];
  const Node* node = x.graph().producer(x.value);
  return x.axes[0] == sample_axis && !(node && node->as<ops::ReshapeOp>()) ? 1 : x.rank() - 1;
}

Tensor dropped(const Tensor& x, double probability, uint32_t stream) {
  if (probability == 0) return x;
  if (!x.has_samples())
    throw unsupported("with one draw for the whole batch, which ranks and micro-batches would have to share");
  if (!(probability >= 0 && probability <= 1)) throw TypeError("has a probability outside 0 to 1", "");
  const Tensor held = made_from(x, value_of(x.sample_axis() == x.rank() - 1 ? unsqueeze(x, x.rank()) : x));
  const BatchView batch(held, likely_channels(held));
  const ops::DropoutOp op(static_cast<float>(probability), stream);
  return reshape(batch.restore(x.graph().add(op, {batch.value, x.graph().sample_keys()})), x.axes);
}

Tensor feature_dropout(Call& call) {
  Tensor x = call.self();
  if (!call.flag("train") || call.number("p") == 0) return x;
  Axes axes(x.rank());
  for (const int axis : {0, 1}) axes.at(axis) = x.axes.at(axis);
  return x * dropout(call, ones(x, axes), call.number("p"));
}

Tensor uniform(Call& call) {
  Tensor draw{&call.scope, call.result(), {}, {}, Uniform{0, stream_of(call)}};
  if (draw.has_samples()) draw.run = call.has("self") ? call.self().run : draw.axes[draw.sample_axis()].size;
  return draw;
}

Tensor bernoulli(Call& call) {
  if (!call.has("p") && !call.node.is_in_place) throw unsupported("with a tensor of probabilities");
  return is_at_least(uniform(call), 1 - call.number("p", 0.5));
}

}  // namespace

Tensor dropout(const Call& call, const Tensor& x, double probability) {
  return dropped(x, probability, stream_of(call));
}

// Dropout keeps an element whose bits are at least its probability, so all comparisons of one draw agree.
Tensor is_at_least(const Tensor& draw, double bound) {
  const auto [from, stream] = draw.uniform.value();
  const double below = std::clamp(bound - from, 0.0, 1.0);
  Tensor factors = dropped(ones(draw, draw.axes), below, stream);
  if (below == 0) return factors;
  return made_from(factors, draw.graph().add(DrawnMaskOp(static_cast<float>(1 - below)), {factors.value}));
}

Tensor tested(const Tensor& x, const std::function<Tensor(const Tensor&)>& test) {
  return is_drawn(x) ? where(x, test(scalar(*x.scope, 1)), test(scalar(*x.scope, 0))) : test(x);
}

Tensor as_mask(const Tensor& x) {
  return tested(x, [](const Tensor& each) { return logical_not(combine<ops::Equal>(each, scalar(*each.scope, 0))); });
}

Rules draw_rules() {
  return {{"dropout", [](Call& call) { return dropout(call, call.self(), call.flag("train") ? call.number("p") : 0); }},
          {"feature_dropout", feature_dropout},
          {"bernoulli", bernoulli},
          {"rand", uniform},
          {"rand_like", uniform}};
}

}  // namespace hpctrain::models::pt2
