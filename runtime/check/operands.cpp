#include "runtime/check/operands.hpp"

#include <algorithm>

#include "models/backends/formulas/pointwise.hpp"

namespace hpctrain::check {
namespace {

class OperandLister {
 public:
  using List = std::vector<Operand>;

  OperandLister(int64_t samples, int64_t micro_batch) : samples_(samples), micro_batch_(micro_batch) {}

  List operator()(const models::LoadInput& step) const {
    return {{"normalisation", step.channels, step.shape.channels, read, channels},
            {"output", step.y, all(step.shape), written}};
  }
  List operator()(const models::MoveTargets& step) const {
    return {{"targets", step.moved, all(step.shape), written, words}};
  }

  template <typename Geometry>
  List operator()(const models::Forward<Geometry>& step) const {
    const Sizes sizes = sizes_of(step.geometry);
    return {{"input", step.x, sizes.x}, {"weights", step.weights, sizes.weights}, {"result", step.y, sizes.y, written}};
  }
  template <typename Geometry>
  List operator()(const models::BackwardData<Geometry>& step) const {
    const Sizes sizes = sizes_of(step.geometry);
    return {
        {"input", step.dy, sizes.y}, {"weights", step.weights, sizes.weights}, {"result", step.dx, sizes.x, written}};
  }
  template <typename Geometry>
  List operator()(const models::BackwardWeights<Geometry>& step) const {
    const Sizes sizes = sizes_of(step.geometry);
    return {{"input", step.x, sizes.x},
            {"output's gradient", step.dy, sizes.y},
            {"weights' gradient", step.dweights, sizes.weights, updated}};
  }

  List operator()(const models::PointwiseForward& step) const {
    const int64_t pairs = 2 * step.formula.shape.channels;
    return pointwise(step.formula, written,
                     {{"output", step.y, all(models::after_pool(step.formula).shape), written},
                      {"running statistics", step.running_sums, pairs, updated},
                      {"running statistics' counts", step.running_counts, pairs, updated}});
  }
  List operator()(const models::PointwiseBackward& step) const {
    const Shape& shape = step.formula.shape;
    const int64_t outputs = all(models::after_pool(step.formula).shape);
    return pointwise(step.formula, read,
                     {{"output's gradient", step.dy, outputs},
                      {"output's gradient", step.more_dy, outputs},
                      {"input's gradient", step.dx, all(shape), written},
                      {"residual's gradient", step.dresidual, all(shape), written},
                      {"weights' gradient", step.dweight, shape.channels, updated},
                      {"bias's gradient", step.dbias, shape.channels, updated}});
  }

  List operator()(const models::MaxPoolForward& step) const {
    List list = mapping(step.x, all(step.geometry.input), step.y, all(step.geometry.output));
    list.push_back({"places of the maxima", step.choices, all(step.geometry.output), written, choices});
    return list;
  }
  List operator()(const models::MaxPoolBackward& step) const {
    List list = mapping(step.dy, all(step.geometry.output), step.dx, all(step.geometry.input));
    list.push_back({"places of the maxima", step.choices, all(step.geometry.output), read, choices});
    return list;
  }
  List operator()(const models::SumWindows& step) const {
    return mapping(step.x, all(step.geometry.input), step.y, all(step.geometry.output));
  }
  List operator()(const models::SpreadWindows& step) const {
    return mapping(step.dy, all(step.geometry.output), step.dx, all(step.geometry.input));
  }
  List operator()(const models::GlobalAvgPoolForward& step) const {
    return mapping(step.x, all(step.input), step.y, samples_ * step.input.channels);
  }
  List operator()(const models::GlobalAvgPoolBackward& step) const {
    return mapping(step.dy, samples_ * step.input.channels, step.dx, all(step.input));
  }
  List operator()(const models::Dropout& step) const {
    return mapping(step.x, samples_ * step.elements, step.y, samples_ * step.elements);
  }
  List operator()(const models::CopyChannels& step) const {
    return {{"input", step.from, samples_ * step.positions * step.from_channels, read, words},
            {"result", step.to, samples_ * step.positions * step.to_channels, updated, words}};
  }

  List operator()(const models::Loss& step) const {
    const LossOptions& loss = step.options;
    // A probability near 1 has an error of this size, which stays when the target is subtracted from it.
    double error = loss.target_kind() == TargetKind::labels || loss.kind == LossKind::bce ? 2e-6 : 0;
    if (!loss.class_weights.empty()) error *= std::ranges::max(loss.class_weights);
    if (loss.kind == LossKind::dice) error /= step.shape.positions();
    const auto target_words = static_cast<int64_t>(target_bytes(loss.target_kind(), step.shape) / 4);
    return {{"model's output", step.output, all(step.shape)},
            {"targets", step.targets, samples_ * target_words, read, words},
            {"class weights", step.class_weights, step.shape.channels},
            {"loss and its counts", step.step_statistics, step_statistics_count, updated, step_statistics,
             error * all(step.shape)},
            {"loss's gradient", step.doutput, all(step.shape), written, floats, error}};
  }

  List operator()(const models::ClipAndCheckFinite& step) const {
    return {{"gradients", step.gradients, step.count},
            {"loss and its counts", step.step_statistics, step_statistics_count, read, step_statistics},
            {"norm and scale", step.clip_state, clip_state_count, updated, clip_state}};
  }
  List operator()(const models::UpdateWeights& step) const {
    return {{"weights", step.weights, step.count, updated},
            {"gradients", step.gradients, step.count, updated},
            {"first moments", step.first_moments, step.count, updated},
            {"second moments", step.second_moments, step.count, updated},
            {"rates", step.rates, sizeof(models::UpdateRates) / 4, read, words},
            {"norm and scale", step.clip_state, clip_state_count, read, clip_state},
            {"tensors' starts", step.tensor_starts, 2 * (step.tensors + 1), read, words}};
  }
  List operator()(const models::UpdateRunningStatistics& step) const {
    return {{"running statistics", step.running, step.count, updated},
            {"running statistics' sums", step.sums, step.count, updated},
            {"running statistics' counts", step.counts, step.count, updated},
            {"momenta", step.momenta, step.count},
            {"norm and scale", step.clip_state, clip_state_count, read, clip_state}};
  }

 private:
  // GCC 12 crashes on `using enum` beside templates.
  static constexpr Operand::Access read = Operand::Access::read, written = Operand::Access::written,
                                   updated = Operand::Access::updated;
  static constexpr Operand::Type floats = Operand::Type::floats, words = Operand::Type::words,
                                 choices = Operand::Type::choices, channels = Operand::Type::channels,
                                 step_statistics = Operand::Type::step_statistics,
                                 clip_state = Operand::Type::clip_state;
  static constexpr int64_t step_statistics_count = sizeof(models::StepStatistics) / sizeof(double);
  static constexpr int64_t clip_state_count = 3;

  struct Sizes {
    int64_t x, weights, y;
  };
  Sizes sizes_of(const models::ConvGeometry& conv) const {
    return {all(conv.input), conv.weight_count(), all(conv.output)};
  }
  Sizes sizes_of(const models::LinearGeometry& linear) const {
    return {samples_ * linear.inputs, linear.inputs * linear.outputs, samples_ * linear.outputs};
  }
  int64_t all(const Shape& shape) const { return samples_ * shape.elements(); }

  static List mapping(models::Buffer from, int64_t inputs, models::Buffer to, int64_t outputs) {
    return {{"input", from, inputs}, {"result", to, outputs, written}};
  }

  /// `saved` is the access to what the forward step leaves for the backward one.
  List pointwise(const models::Pointwise& formula, Operand::Access saved, const List& more) const {
    const int64_t width = formula.shape.channels;
    const int64_t groups = ceil_div(samples_, models::samples_in_group(formula, micro_batch_, samples_));
    const int64_t outputs = all(models::after_pool(formula).shape);
    List list{{"input", formula.x, all(formula.shape)},
              {"residual", formula.residual, all(formula.shape)},
              {"weights", formula.weight, width},
              {"bias", formula.bias, width},
              {"bias", formula.input_bias, width},
              {"running statistics", formula.running, 2 * width},
              {"norm's statistics", formula.statistics, groups * 2 * width, saved},
              {"maxima", formula.picked, outputs, saved},
              {"places of the maxima", formula.choices, outputs, saved, choices}};
    list.insert(list.end(), more.begin(), more.end());
    return list;
  }

  int64_t samples_;
  int64_t micro_batch_;
};

}  // namespace

size_t Operand::bytes() const {
  switch (type) {
    case Type::choices: return count * sizeof(models::PoolChoice);
    case Type::channels: return count * sizeof(models::InputChannel);
    case Type::step_statistics: return sizeof(models::StepStatistics);
    case Type::clip_state: return sizeof(models::ClipState);
    case Type::floats:
    case Type::words: break;
  }
  return count * sizeof(float);
}

std::vector<Operand> operands_of(const models::Step& step, int64_t samples, int64_t micro_batch) {
  std::vector<Operand> operands = std::visit(OperandLister(samples, micro_batch), step);
  std::erase_if(operands, [](const Operand& operand) { return !operand.buffer; });
  return operands;
}

}  // namespace hpctrain::check
