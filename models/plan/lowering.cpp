#include "models/plan/lowering.hpp"

#include <algorithm>

#include "models/formulas/precision.hpp"
#include "models/plan/program_writer.hpp"

namespace hpctrain {
namespace {

// Each kind of node has a `forward` and a `backward`, which write the steps for the node `at_`.
class Lowering {
 public:
  Lowering(const LoweringInput& input, bool training)
      : in_(input), training_(training), values_(input.nodes.size()), summed_at_(input.tensors.specs().size()) {}

  TrainingProgram run() && {
    for (at_ = 0; at_ < values_.size(); ++at_) {
      value().needs_gradient =
          training_ && (node().tensor_owner >= 0 ||
                        std::ranges::any_of(node().inputs, [&](int input) { return values_[input].needs_gradient; }));
      std::visit([this](const auto& work) { forward(work); }, node().work);
    }
    --at_;
    add_loss();
    for (; at_ > 0; --at_) {
      if (value().needs_gradient) std::visit([this](const auto& work) { backward(work); }, node().work);
    }
    return {std::move(writer_).finish(), std::move(summed_at_)};
  }

 private:
  struct Value {
    Buffer data;
    Buffer gradient;
    Buffer saved;  // what the forward step leaves for the backward one
    bool needs_gradient = false;
  };

  void forward(const layer::Input& /*input*/) {
    const InputFormat& format = training_ ? in_.task.training_input : in_.task.inference_input;
    const Region& channels = training_ ? in_.state.training_channels : in_.state.inference_channels;
    writer_.add(LoadInput{format.type, format.shape, format.stored_elements, format.strides, in_.task.transform.scale,
                          in_.task.transform.function, writer_.state(channels), new_output()});
  }
  void backward(const layer::Input& /*input*/) {}

  template <typename Geometry>
  void forward(const Geometry& geometry) {
    writer_.add(Forward<Geometry>{geometry, input_data(0), product_weights(), new_output()});
  }
  // The weights' gradient comes first, so that it travels while the data's is computed.
  template <typename Geometry>
  void backward(const Geometry& geometry) {
    writer_.add(BackwardWeights<Geometry>{geometry, input_data(0), dy(), sums_of(TensorRole::weight)});
    if (const Buffer dx = new_input_gradient(0)) {
      writer_.add(BackwardData<Geometry>{geometry, dy(), product_weights(), dx});
      pass_back(0, dx);
    }
  }

  void forward(const PointwiseChain& chain) {
    PointwiseForward step;
    if (chain.affine == Affine::batch_norm && training_) {
      value().saved =
          writer_.temporary(ceil_div(in_.capacity, in_.micro_batch) * 2 * node().shape.channels * sizeof(float));
      step.running_sums = sums_of(TensorRole::running_mean);
      const int64_t counts = offset_of(TensorRole::running_mean) + in_.tensors.running_size();
      step.running_counts = writer_.state(in_.state.sums, counts * sizeof(float));
    }
    step.formula = formula_of(chain, true, true);
    step.y = new_output();
    writer_.add(step);
  }
  // Where a gradient passes through unchanged, its buffer is shared and not copied.
  void backward(const PointwiseChain& chain) {
    const bool normalises = chain.affine == Affine::batch_norm;
    const bool activates = chain.activation != Activation::none;
    const bool has_residual = node().inputs.size() > 1;
    PointwiseBackward step{.formula = formula_of(chain, normalises || activates, activates), .dy = dy()};
    if (normalises || activates) step.dx = new_input_gradient(0);
    if (has_residual && activates && (normalises || !step.dx)) step.dresidual = new_input_gradient(1);
    if (normalises) step.dweight = sums_of(TensorRole::weight);
    if (chain.affine != Affine::none) step.dbias = sums_of(TensorRole::bias);
    if (activates || chain.affine != Affine::none) writer_.add(step);

    pass_back(0, step.dx ? step.dx : step.dy);
    if (has_residual) pass_back(1, !activates ? step.dy : step.dresidual ? step.dresidual : step.dx);
  }

  void forward(const layer::MaxPool& pool) {
    if (value().needs_gradient)
      value().saved = writer_.temporary(in_.capacity * node().shape.elements() * sizeof(PoolChoice));
    writer_.add(MaxPoolForward{pool.geometry, input_data(0), new_output(), value().saved});
  }
  void backward(const layer::MaxPool& pool) {
    const Buffer dx = new_input_gradient(0);
    writer_.add(MaxPoolBackward{pool.geometry, dy(), writer_.keep(value().saved), dx});
    pass_back(0, dx);
  }

  void forward(const layer::GlobalAvgPool& /*pool*/) {
    writer_.add(GlobalAvgPoolForward{input_shape(0), input_data(0), new_output()});
  }
  void backward(const layer::GlobalAvgPool& /*pool*/) {
    const Buffer dx = new_input_gradient(0);
    writer_.add(GlobalAvgPoolBackward{input_shape(0), dy(), dx});
    pass_back(0, dx);
  }

  void add_loss() {
    if (value().needs_gradient) value().gradient = new_activations(node().shape);
    writer_.add(Loss{in_.task.loss, node().shape, writer_.keep(value().data), writer_.state(in_.state.tally),
                     value().gradient});
  }

  Pointwise formula_of(const PointwiseChain& chain, bool reads_x, bool reads_residual) {
    Pointwise formula{node().shape, chain.affine, chain.activation, chain.eps};
    if (reads_x) formula.x = input_data(0);
    if (reads_residual && node().inputs.size() > 1) formula.residual = input_data(1);
    if (chain.affine != Affine::none) formula.bias = tensor(TensorRole::bias);
    if (chain.affine != Affine::batch_norm) return formula;
    formula.weight = tensor(TensorRole::weight);
    if (training_) {
      formula.statistics = writer_.keep(value().saved);
    } else {
      formula.affine = Affine::running_norm;
      formula.running = tensor(TensorRole::running_mean);
    }
    return formula;
  }

  // A value that is read twice gets the sum of its readers' gradients.
  void pass_back(size_t input, Buffer gradient) {
    Value& source = values_[node().inputs[input]];
    if (!source.needs_gradient) return;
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

  int64_t offset_of(TensorRole role) const { return in_.tensors.offset(in_.tensors.find(node().tensor_owner, role)); }
  Buffer tensor(TensorRole role) { return writer_.state(in_.state.model, offset_of(role) * sizeof(float)); }
  Buffer product_weights() {
    if (in_.task.precision != Precision::bf16) return tensor(TensorRole::weight);
    return writer_.state(in_.state.rounded_weights, offset_of(TensorRole::weight) * sizeof(BFloat16));
  }
  Buffer sums_of(TensorRole role) {
    summed_at_[in_.tensors.find(node().tensor_owner, role)] = writer_.next_step();
    return writer_.state(in_.state.sums, offset_of(role) * sizeof(float));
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

}  // namespace hpctrain
