#include <algorithm>

#include "models/frontends/pt2/aten/rules.hpp"
#include "models/frontends/pt2/batch_view.hpp"
#include "models/ops/dropout.hpp"

// Every draw becomes a dropout of values that have their samples first, so it follows the sample on any rank.

namespace hpctrain::models::pt2 {
namespace {

ops::DropoutOp dropout_op(const Call& call, const Tensor& x, double probability) {
  if (!x.has_samples())
    throw unsupported("with one draw for the whole batch, which ranks and micro-batches would have to share");
  if (!(probability >= 0 && probability <= 1)) throw TypeError("has a probability outside 0 to 1", "");
  return {static_cast<float>(probability), random_stream(call.node.outputs.at(0))};
}

/// Dropout's factors, for each element of `axes`. The samples lie in them as they do in `like`.
Tensor factors(const Call& call, const Tensor& like, const Axes& axes, double probability) {
  Tensor ones = expand(scalar(call.scope, 1), axes);
  ones.run = like.run;
  return dropout(call, ones, probability);
}

/// The axis that most likely is innermost in memory, and so needs no copy to be the channels.
int likely_channels(const Tensor& x) {
  if (const auto order = pending_permutation(x)) return ops::inverse_order(*order)[1];
  const Node* node = x.graph().producer(x.value);
  return x.axes[0] == sample_axis && !(node && node->as<ops::ReshapeOp>()) ? 1 : x.rank() - 1;
}

Tensor feature_dropout(Call& call) {
  Tensor x = call.self();
  if (!call.flag("train") || call.number("p") == 0) return x;
  Axes axes(x.rank());
  for (const int axis : {0, 1}) axes.at(axis) = x.axes.at(axis);
  return x * factors(call, x, axes, call.number("p"));
}

Tensor uniform(Call& call) {
  Tensor draw{&call.scope, call.result(), {}, {}, 0.0F};
  if (draw.has_samples()) draw.run = call.has("self") ? call.self().run : draw.axes[draw.sample_axis()].size;
  return draw;
}

}  // namespace

Tensor dropout(const Call& call, const Tensor& x, double probability) {
  if (probability == 0) return x;
  const ops::DropoutOp op = dropout_op(call, x, probability);
  const Tensor held = made_from(x, value_of(x.sample_axis() == x.rank() - 1 ? unsqueeze(x, x.rank()) : x));
  const BatchView batch(held, likely_channels(held));
  return reshape(batch.restore(x.graph().add(op, {batch.value, x.graph().sample_keys()})), x.axes);
}

Tensor bernoulli(const Call& call, const Tensor& like, double probability) {
  return factors(call, like, like.axes, 1 - probability) * probability;
}

Rules draw_rules() {
  return {{"dropout", [](Call& call) { return dropout(call, call.self(), call.flag("train") ? call.number("p") : 0); }},
          {"feature_dropout", feature_dropout},
          {"bernoulli",
           [](Call& call) {
             if (!call.has("p") && !call.node.is_in_place) throw unsupported("with a tensor of probabilities");
             return bernoulli(call, call.self(), call.number("p", 0.5));
           }},
          {"rand", uniform},
          {"rand_like", uniform}};
}

}  // namespace hpctrain::models::pt2
