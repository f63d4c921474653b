#include "models/plan/lowering.hpp"

#include <algorithm>

#include "models/backends/formulas/precision.hpp"
#include "models/plan/program_writer.hpp"

namespace hpctrain::models {
namespace {

// Whether the node's backward step writes all its inputs' gradients anew, and so can take its own in two parts.
bool adds_gradients(const Node& node) {
  const auto* chain = std::get_if<PointwiseChain>(&node.work);
  return chain && (chain->activation != Activation::none || (chain->normalises() && node.inputs.size() == 1));
}

// Each kind of node has a `forward` and a `backward`, which write the steps for the node `at_`.
class Lowering {
 public:
  Lowering(const LoweringInput& input, bool training)
      : in_(input), training_(training), values_(input.nodes.size()), summed_at_(input.tensors.specs().size()) {}

  TrainingProgram run() && {
    for (at_ = 0; at_ < values_.size(); ++at_) {
      value().needs_gradient = training_ && (node().trains || std::ranges::any_of(node().inputs, [&](int input) {
                                               return values_[input].needs_gradient;
                                             }));
      writer_.set_origin({Origin::Phase::forward, node().layer});
      std::visit([this](const auto& work) { forward(work); }, node().work);
    }
    --at_;
    const Buffer output = writer_.keep(value().data);
    if (in_.task.use != Use::prediction) add_loss();
    for (; at_ > 0; --at_) {
      writer_.set_origin({Origin::Phase::backward, node().layer});
      if (value().needs_gradient) std::visit([this](const auto& work) { backward(work); }, node().work);
    }
    Program program = std::move(writer_).finish();
    if (!training_) program.output = output;
    return {std::move(program), std::move(summed_at_)};
  }

 private:
  struct Value {
    Buffer data;
    Buffer gradient;
    Buffer more_gradient;                // a second reader's, where the backward step can add it itself
    Buffer statistics, picked, choices;  // what the forward step leaves for the backward one
    bool needs_gradient = false;
  };

  void forward(const layer::Input& /*input*/) {
    const InputFormat& format = training_ ? in_.task.training_input : in_.task.inference_input;
    const Region& channels = training_ ? in_.state.training_channels : in_.state.inference_channels;
    writer_.add(LoadInput{format.type, format.shape, format.stored_elements, format.strides, in_.task.transform.scale,
                          in_.task.transform.function, writer_.state(channels), new_output(), augmentation()});
  }
  void backward(const layer::Input& /*input*/) {}

  void forward(const layer::Conv& conv) { multiply(conv.geometry); }
  void backward(const layer::Conv& conv) { multiply_back(conv.geometry); }
  void forward(const layer::Linear& linear) { multiply(linear.geometry); }
  void backward(const layer::Linear& linear) { multiply_back(linear.geometry); }

  template <typename Geometry>
  void multiply(const Geometry& geometry) {
    writer_.add(Forward<Geometry>{geometry, input_data(0), conv_or_gemm_weights(), new_output()});
  }
  // The weights' gradient comes first, so that it travels while the data's is computed.
  template <typename Geometry>
  void multiply_back(const Geometry& geometry) {
    if (node().trains)
      writer_.add(BackwardWeights<Geometry>{geometry, input_data(0), dy(), sums_of(TensorRole::weight)});
    send_back(0, [&](Buffer dx) { return BackwardData<Geometry>{geometry, dy(), conv_or_gemm_weights(), dx}; });
  }

  // A convolution's three products, with its two sides exchanged.
  void forward(const layer::Deconv& deconv) {
    writer_.add(BackwardData<ConvGeometry>{deconv.geometry, input_data(0), conv_or_gemm_weights(), new_output()});
  }
  void backward(const layer::Deconv& deconv) {
    if (node().trains) {
      writer_.add(BackwardWeights<ConvGeometry>{deconv.geometry, dy(), input_data(0), sums_of(TensorRole::weight)});
    }
    send_back(0, [&](Buffer dx) { return Forward<ConvGeometry>{deconv.geometry, dy(), conv_or_gemm_weights(), dx}; });
  }

  void forward(const PointwiseChain& chain) {
    PointwiseForward step;
    const size_t statistics_bytes = 2 * node().shape.channels * sizeof(float);
    if (chain.affine == Affine::group_norm) value().statistics = writer_.temporary(in_.capacity * statistics_bytes);
    if (chain.affine == Affine::batch_norm && training_) {
      value().statistics = writer_.temporary(ceil_div(in_.capacity, in_.micro_batch) * statistics_bytes);
      step.running_sums = sums_of(TensorRole::running_mean);
      const int64_t counts = offset_of(TensorRole::running_mean) + in_.tensors.running_size();
      step.running_counts = writer_.state(in_.state.reduce_buffer, counts * sizeof(float));
    }
    if (chain.pool) {
      value().picked = new_activations(node().shape);
      new_choices();
    }
    step.formula = formula_of(chain, true, true);
    step.y = new_output();
    writer_.add(step);
  }
  // Where a gradient passes through unchanged, its buffer is shared and not copied.
  void backward(const PointwiseChain& chain) {
    const bool normalises = chain.normalises();
    const bool activates = chain.activation != Activation::none;
    const bool has_residual = node().inputs.size() > 1;
    PointwiseBackward step{.formula = formula_of(chain, normalises || activates, activates), .dy = dy()};
    step.more_dy = writer_.keep(value().more_gradient);
    if (normalises || activates) step.dx = new_input_gradient(0);
    if (has_residual && activates && (normalises || !step.dx)) step.dresidual = new_input_gradient(1);
    if (node().trains && normalises) step.dweight = sums_of(TensorRole::weight);
    if (node().trains) step.dbias = sums_of(TensorRole::bias);
    if (step.dx || step.dresidual || step.dbias) writer_.add(step);

    pass_back(0, step.dx ? step.dx : step.dy);
    if (has_residual) pass_back(1, !activates ? step.dy : step.dresidual ? step.dresidual : step.dx);
  }

  Buffer new_choices() {
    if (!value().needs_gradient) return {};
    return value().choices = writer_.temporary(in_.capacity * node().shape.elements() * sizeof(PoolChoice));
  }
  void forward(const layer::MaxPool& pool) {
    writer_.add(MaxPoolForward{pool.geometry, input_data(0), new_output(), new_choices()});
  }
  void backward(const layer::MaxPool& pool) {
    send_back(0, [&](Buffer dx) { return MaxPoolBackward{pool.geometry, dy(), writer_.keep(value().choices), dx}; });
  }

  static float mean_factor(const layer::AvgPool& pool) { return 1.0F / pool.geometry.window.kernel.volume(); }
  void forward(const layer::AvgPool& pool) {
    writer_.add(SumWindows{pool.geometry, mean_factor(pool), input_data(0), new_output()});
  }
  void backward(const layer::AvgPool& pool) {
    send_back(0, [&](Buffer dx) { return SpreadWindows{pool.geometry, mean_factor(pool), dy(), dx}; });
  }

  void forward(const layer::Upsample& upsample) {
    writer_.add(SpreadWindows{upsample.geometry, 1, input_data(0), new_output()});
  }
  void backward(const layer::Upsample& upsample) {
    send_back(0, [&](Buffer dx) { return SumWindows{upsample.geometry, 1, dy(), dx}; });
  }

  void forward(const layer::GlobalAvgPool& /*pool*/) {
    writer_.add(GlobalAvgPoolForward{input_shape(0), input_data(0), new_output()});
  }
  void backward(const layer::GlobalAvgPool& /*pool*/) {
    send_back(0, [&](Buffer dx) { return GlobalAvgPoolBackward{input_shape(0), dy(), dx}; });
  }

  Dropout drop(const layer::Dropout& dropout, Buffer from, Buffer to) const {
    const uint32_t stream = random_stream(in_.task.graph.layers[node().layer].name);
    return {node().shape.elements(), dropout.probability, in_.task.seed, stream, from, to};
  }
  void forward(const layer::Dropout& dropout) {
    value().data = input_data(0);
    if (training_ && dropout.probability > 0) writer_.add(drop(dropout, input_data(0), new_output()));
  }
  void backward(const layer::Dropout& dropout) {
    if (dropout.probability == 0) return pass_back(0, dy());
    send_back(0, [&](Buffer dx) { return drop(dropout, dy(), dx); });
  }

  void forward(const layer::Concat& /*concat*/) {
    const Shape& whole = node().shape;
    const Buffer y = new_output();
    int64_t first = 0;
    for (size_t part = 0; part < node().inputs.size(); ++part) {
      const int64_t count = input_shape(part).channels;
      writer_.add(
          CopyChannels{whole.positions(), count, count, 0, whole.channels, first, input_data(part), writer_.keep(y)});
      first += count;
    }
  }
  void backward(const layer::Concat& /*concat*/) {
    const Shape& whole = node().shape;
    int64_t first = 0;
    for (size_t part = 0; part < node().inputs.size(); ++part) {
      const int64_t count = input_shape(part).channels;
      send_back(part, [&](Buffer dx) {
        return CopyChannels{whole.positions(), count, whole.channels, first, count, 0, dy(), dx};
      });
      first += count;
    }
  }

  Augmentation augmentation() const { return {training_ ? in_.task.augment : AugmentOptions{}, in_.task.seed}; }

  // No buffer where the targets stay as they are.
  Buffer move_targets() {
    if (!augmentation().moves.any() || !in_.task.has_spatial_output()) return {};
    const TargetKind kind = in_.task.loss.target_kind();
    MoveTargets step{augmentation(), node().shape};
    if (kind == TargetKind::labels) step.shape.channels = 1;
    if (in_.task.loss.ignore_index) step.padding = static_cast<uint32_t>(ignored_label);
    step.moved = writer_.temporary(in_.capacity * target_bytes(kind, node().shape));
    writer_.add(step);
    return step.moved;
  }

  void add_loss() {
    writer_.set_origin({Origin::Phase::forward});
    Loss step{.options = in_.task.loss, .shape = node().shape, .targets = writer_.keep(move_targets())};
    step.output = writer_.keep(value().data);
    step.step_statistics = writer_.state(in_.state.step_statistics);
    step.class_weights = writer_.state(in_.state.class_weights);
    if (value().needs_gradient) step.doutput = value().gradient = new_activations(node().shape);
    if (!training_) {
      step.class_counts = writer_.state(in_.state.class_counts);
      step.confusion = writer_.state(in_.state.confusion);
    }
    writer_.add(step);
  }

  Pointwise formula_of(const PointwiseChain& chain, bool reads_x, bool reads_residual) {
    Pointwise formula{input_shape(0), chain.affine, chain.activation, chain.eps, chain.factor, chain.groups};
    if (chain.affine == Affine::batch_norm && !training_) formula.affine = Affine::running_norm;
    if (reads_x) formula.x = input_data(0);
    if (reads_residual && node().inputs.size() > 1) formula.residual = input_data(1);
    if (chain.affine != Affine::none) formula.bias = tensor(TensorRole::bias);
    if (chain.normalises()) formula.weight = tensor(TensorRole::weight);
    if (formula.affine == Affine::running_norm) formula.running = tensor(TensorRole::running_mean);
    formula.statistics = writer_.keep(value().statistics);
    formula.pool = chain.pool;
    formula.picked = writer_.keep(value().picked);
    formula.choices = writer_.keep(value().choices);
    if (chain.bias_layer) formula.input_bias = tensor(*chain.bias_layer, TensorRole::bias);
    return formula;
  }

  // Adds the step that writes an input's gradient, if that is needed.
  template <typename MakeStep>
  void send_back(size_t input, const MakeStep& make_step) {
    const Buffer dx = new_input_gradient(input);
    if (!dx) return;
    writer_.add(make_step(dx));
    pass_back(input, dx);
  }

  // A value that is read twice gets the sum of its readers' gradients.
  void pass_back(size_t input, Buffer gradient) {
    Value& source = values_[node().inputs[input]];
    if (!source.needs_gradient) return;
    if (source.gradient && !source.more_gradient && adds_gradients(in_.nodes[node().inputs[input]])) {
      source.more_gradient = gradient;
      return;
    }
    if (source.gradient) {
      const Pointwise sum{
          .shape = input_shape(input), .x = writer_.keep(source.gradient), .residual = writer_.keep(gradient)};
      gradient = new_activations(sum.shape);
      writer_.add(PointwiseForward{sum, gradient});
    }
    source.gradient = gradient;
  }

  Buffer new_activations(const Shape& shape) {
    return writer_.temporary(in_.capacity * shape.elements() * activation_bytes(in_.task.precision));
  }
  Buffer new_output() { return value().data = new_activations(node().shape); }
  Buffer new_input_gradient(size_t input) {
    return values_[node().inputs[input]].needs_gradient ? new_activations(input_shape(input)) : Buffer{};
  }
  Buffer input_data(size_t input) { return writer_.keep(values_[node().inputs[input]].data); }
  Buffer dy() { return writer_.keep(value().gradient); }

  int64_t offset_of(TensorRole role) const { return in_.tensors.offset(in_.tensors.find(node().layer, role)); }
  Buffer tensor(int layer, TensorRole role) {
    return writer_.state(in_.state.model, in_.tensors.offset(in_.tensors.find(layer, role)) * sizeof(float));
  }
  Buffer tensor(TensorRole role) { return tensor(node().layer, role); }
  Buffer conv_or_gemm_weights() {
    if (in_.task.precision != Precision::bf16) return tensor(TensorRole::weight);
    return writer_.state(in_.state.rounded_weights, offset_of(TensorRole::weight) * sizeof(BFloat16));
  }
  Buffer sums_of(TensorRole role) {
    summed_at_[in_.tensors.find(node().layer, role)] = writer_.next_step();
    return writer_.state(in_.state.reduce_buffer, offset_of(role) * sizeof(float));
  }

  const Node& node() const { return in_.nodes[at_]; }
  const Shape& input_shape(size_t input) const { return in_.nodes[node().inputs[input]].shape; }
  Value& value() { return values_[at_]; }

  const LoweringInput& in_;
  bool training_;
  size_t at_ = 0;
  std::vector<Value> values_;
  std::vector<size_t> summed_at_;
  ProgramWriter writer_;
};

}  // namespace

TrainingProgram lower_training(const LoweringInput& input) { return Lowering(input, true).run(); }
Program lower_inference(const LoweringInput& input) { return Lowering(input, false).run().program; }

}  // namespace hpctrain::models
