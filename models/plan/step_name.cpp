#include "models/plan/step_name.hpp"

#include "core/text.hpp"

namespace hpctrain::models {
namespace {

const char* word_for(Origin::Phase phase) {
  return phase == Origin::Phase::forward ? "forward" : phase == Origin::Phase::backward ? "backward" : "update";
}

const char* word_for(Affine affine) {
  switch (affine) {
    case Affine::bias: return "bias";
    case Affine::batch_norm: return "batchnorm";
    case Affine::group_norm: return "groupnorm";
    case Affine::running_norm: return "frozen batchnorm";
    case Affine::none: break;
  }
  return "";
}

const char* word_for(Activation activation) {
  switch (activation) {
    case Activation::relu: return "relu";
    case Activation::leaky_relu: return "leaky_relu";
    case Activation::gelu: return "gelu";
    case Activation::silu: return "silu";
    case Activation::tanh: return "tanh";
    case Activation::sigmoid: return "sigmoid";
    case Activation::scale: return "scale";
    case Activation::none: break;
  }
  return "";
}

std::string chain_of(const Pointwise& formula) {
  std::vector<std::string> words{word_for(formula.affine), formula.residual ? "add" : "", word_for(formula.activation),
                                 formula.pool ? "maxpool" : ""};
  std::erase(words, "");
  return join(words, "+");
}

// Some steps serve several kinds of layer, and a deconv's are a conv's the other way round.
struct Namer {
  const layer::Kind* layer;
  bool backward;

  template <typename Kind>
  bool is() const {
    return layer != nullptr && std::holds_alternative<Kind>(*layer);
  }
  std::string product(const char* gradient) const {
    return std::string(is<layer::Linear>()   ? "linear"
                       : is<layer::Deconv>() ? "deconv"
                                             : "conv") +
           (backward ? gradient : "");
  }
  std::string windows() const { return is<layer::Upsample>() ? "upsample" : "avgpool"; }

  template <typename Geometry>
  std::string operator()(const Forward<Geometry>& /*step*/) const {
    return product(" data");
  }
  template <typename Geometry>
  std::string operator()(const BackwardData<Geometry>& /*step*/) const {
    return product(" data");
  }
  template <typename Geometry>
  std::string operator()(const BackwardWeights<Geometry>& /*step*/) const {
    return product(" weights");
  }
  std::string operator()(const LoadInput& /*step*/) const { return "load"; }
  std::string operator()(const MoveTargets& /*step*/) const { return "move targets"; }
  std::string operator()(const PointwiseForward& step) const {
    return backward ? "add gradients" : chain_of(step.formula);
  }
  std::string operator()(const PointwiseBackward& step) const { return chain_of(step.formula); }
  std::string operator()(const MaxPoolForward& /*step*/) const { return "maxpool"; }
  std::string operator()(const MaxPoolBackward& /*step*/) const { return "maxpool"; }
  std::string operator()(const SumWindows& /*step*/) const { return windows(); }
  std::string operator()(const SpreadWindows& /*step*/) const { return windows(); }
  std::string operator()(const GlobalAvgPoolForward& /*step*/) const { return "global_avgpool"; }
  std::string operator()(const GlobalAvgPoolBackward& /*step*/) const { return "global_avgpool"; }
  std::string operator()(const CopyChannels& /*step*/) const { return "concat"; }
  std::string operator()(const Dropout& /*step*/) const { return "dropout"; }
  std::string operator()(const Loss& /*step*/) const { return "loss"; }
  std::string operator()(const ClipAndCheckFinite& /*step*/) const { return "gradient norm"; }
  std::string operator()(const UpdateWeights& /*step*/) const { return "optimizer"; }
  std::string operator()(const UpdateRunningStatistics& /*step*/) const { return "running statistics"; }
};

}  // namespace

StepName name_step(const Program& program, size_t index, const Graph& graph) {
  const Origin& origin = program.origins[index];
  const Layer* const layer = origin.layer < 0 ? nullptr : &graph.layers[origin.layer];
  const Namer namer{layer ? &layer->kind : nullptr, origin.phase == Origin::Phase::backward};
  return {word_for(origin.phase), layer ? layer->name : "", std::visit(namer, program.steps[index])};
}

}  // namespace hpctrain::models
