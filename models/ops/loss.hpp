#pragma once

#include <utility>

#include "core/samples.hpp"
#include "models/ir/op.hpp"
#include "models/ops/elementwise/mul.hpp"
#include "models/ops/elementwise/scale.hpp"

namespace hpctrain::models {

/// Adds the pass's share of one term to its StepStatistics. The predicted class is the first largest. A position with
/// `ignored_label`, or a target of NaN, counts in nothing, and has a gradient of zero.
struct Loss {
  LossOptions options;
  Shape shape;
  Buffer output;
  Buffer step_statistics;
  Buffer doutput;        ///< optional: the gradient of StepStatistics::loss, so not yet divided
  Buffer targets;        ///< as TargetKind describes them
  Buffer class_weights;  ///< float[C], if `options` has them or a `pos_weight`
  /// Optional counts of positions, of losses on labels. They are added to.
  Buffer class_counts;  ///< double[3][C]: rightly predicted, labelled, and predicted as each class
  Buffer confusion;     ///< double[labelled class][predicted class]
  /// Optional: floats of `weight_shape` for each sample, which are repeated along the channels or positions they lack.
  Buffer weights;
  Shape weight_shape;
  Element element = Element::activation;  ///< of `output` and `doutput`; it is float32 only to train in fp16

  /// Whether it needs the general kernel, which counts no classes.
  bool is_weighted() const { return weights || options.soft_labels || !options.pos_weight.empty(); }

  Operands operands(const PassSize& pass) const {
    const int64_t outputs = pass.samples * shape.elements();
    return {reads("model's output", output, outputs, element),
            reads("targets", targets, pass.samples * target_bytes(options.target_kind(), shape) / 4, Element::int32),
            reads("class weights", class_weights, shape.channels, Element::float32),
            reads("weights", weights, pass.samples * weight_shape.elements(), Element::float32),
            updates("loss and its counts", step_statistics, 1, Element::step_statistics),
            updates("counts of classes", class_counts, 3 * shape.channels, Element::float64),
            updates("confusion matrix", confusion, shape.channels * shape.channels, Element::float64),
            writes("loss's gradient", doutput, outputs, element)};
  }
  Cost cost(const PassSize& pass) const {
    const double elements = shape.elements();
    return each_sample(pass, 5 * elements, present(output, doutput) * elements,
                       target_bytes(options.target_kind(), shape));
  }
};

namespace ops {

/// Its first output stands for the loss, which it adds to the step's statistics and so has no buffer. The same kernel
/// writes the second, the gradient, while it has the probabilities at hand. That is then multiplied by the input
/// `changing_factor`, or without one by `factor`, and by any `loss_scale`.
struct LossOp final : Op {
  enum Input : size_t {
    output,
    targets,
    step_statistics,
    class_weights,
    class_counts,
    confusion,
    changing_factor,
    weights,
    loss_scale
  };

  explicit LossOp(LossOptions loss, float gradient_factor = 1) : options(std::move(loss)), factor(gradient_factor) {}

  std::string name() const override { return "loss"; }
  Types infer_types(const Types& inputs) const override {
    return {{Element::float64}, batch_of(shape_of(inputs[output]), inputs[output].element)};
  }
  void gradient(Backward& backward) const override {
    Value doutput = backward.output(1);
    if (const Value changing = backward.input(changing_factor)) {
      doutput = apply<Mul>(backward.graph(), doutput, changing);
    } else if (factor != 1) {
      doutput = apply<Scale>(backward.graph(), doutput, factor);
    }
    if (const Value scale = backward.input(loss_scale)) doutput = apply<Mul>(backward.graph(), doutput, scale);
    backward.set_gradient(output, doutput);
    // In a rollout, a residual model's target is the change from its own last forecast.
    if (!backward.needs_gradient(targets)) return;
    Graph& graph = backward.graph();
    backward.set_gradient(targets, apply<Scale>(graph, sum_to_type_of(graph, doutput, backward.input(targets)), -1));
  }
  std::optional<Node> recomputation(const Node& /*node*/) const override { return {}; }
  void lower(Lowering& out) const override {
    Loss step{options,
              shape_of(out.input_type(output)),
              out.input(output),
              out.input(step_statistics),
              out.output_if_read(1),
              out.input(targets),
              out.input(class_weights),
              out.input(class_counts),
              out.input(confusion),
              out.input(weights)};
    if (step.weights) step.weight_shape = shape_of(out.input_type(weights));
    step.element = out.input_type(output).element;
    out.emit(step);
  }

  static Shape shape_of(const Type& type) { return sample_shape({Element::activation, type.axes}); }

  LossOptions options;
  float factor;
};

}  // namespace ops
}  // namespace hpctrain::models
