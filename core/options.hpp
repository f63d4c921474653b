#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/samples.hpp"

// The settings that the configuration reads and the models act on. Their defaults are in the table of keys.

namespace hpctrain {

enum class Precision { fp32, tf32, bf16, fp16 };

/// Whether activations take 16 bits.
constexpr bool is_narrow(Precision precision) { return precision == Precision::bf16 || precision == Precision::fp16; }

enum class InputFunction { none, log1p };

/// x = (function(x * scale) - mean) / std.
struct InputTransform {
  double scale{};
  InputFunction function{};
  std::vector<double> mean;  ///< one value, or one for each kept channel
  std::vector<double> std;   ///< likewise
};

/// The random transforms of a training sample, which are applied in this order.
struct AugmentOptions {
  Extent flip{0, 0, 0};  ///< 1 for each axis that is reversed half of the time
  bool rot90{};          ///< 0 to 3 quarter turns in the plane of H and W, which are equal
  int64_t shift{};       ///< up to this far either way along each of the data's spatial axes

  bool any() const { return flip != Extent{0, 0, 0} || rot90 || shift > 0; }
};

enum class NormKind { batch, group, instance, none };

/// How a ResNet begins: with a 7x7 convolution and a pool that quarter the image, or with one 3x3 convolution.
enum class Stem { large, small };

/// The options of the built-in models. An empty one is left to the model.
struct BuiltInOptions {
  std::optional<int64_t> width, depth;
  std::optional<NormKind> norm;
  std::optional<Stem> stem;
  std::optional<int64_t> heads, patch;
  std::optional<bool> per_position;
};

/// One line of [layers], not yet understood.
struct LayerLine {
  std::string name;
  std::string definition;  ///< as in "conv 32 kernel=3"
  std::string origin;      ///< for messages, as in "config.ini:12"
};

enum class LossKind { cross_entropy, dice, bce, mse, l1, huber };

struct LossTerm {
  LossKind kind{};
  double factor = 1;

  bool operator==(const LossTerm&) const = default;
};

/// A sum has each kind at most once, and all its terms take the same targets.
inline constexpr size_t most_loss_terms = 3;

struct LossOptions {
  LossKind kind{};  ///< of the first term
  double label_smoothing{};
  std::vector<double> class_weights;    ///< one for each class, or empty
  std::optional<int64_t> ignore_index;  ///< as stored; the loader delivers it as `ignored_label`
  /// Empty for one term without a factor. Dice comes before cross entropy, since its divisor is never zero.
  std::vector<LossTerm> sum;
  std::vector<double> pos_weight;  ///< of bce: one value, one for each output, or none
  bool soft_labels = false;        ///< whether cross entropy's targets turned out to be probabilities

  const std::vector<double>& channel_weights() const { return kind == LossKind::bce ? pos_weight : class_weights; }
  /// Whether each position has one of the classes, as a label or as probabilities.
  bool has_classes() const { return kind == LossKind::cross_entropy || kind == LossKind::dice; }
  size_t terms() const { return std::max<size_t>(sum.size(), 1); }
  LossTerm term(size_t index) const { return sum.empty() ? LossTerm{kind} : sum[index]; }
  bool has(LossKind wanted) const {
    return kind == wanted || std::ranges::find(sum, wanted, &LossTerm::kind) != sum.end();
  }

  TargetKind target_kind() const { return has_classes() && !soft_labels ? TargetKind::labels : TargetKind::values; }
  /// Whether the model's outputs are logits of classes, rather than estimates of the targets.
  bool takes_logits() const {
    switch (kind) {
      case LossKind::cross_entropy:
      case LossKind::dice:
      case LossKind::bce: return true;
      case LossKind::mse:
      case LossKind::l1:
      case LossKind::huber: break;
    }
    return false;
  }
  /// The validation metric that StepStatistics::score is of.
  const char* score_name() const { return takes_logits() ? "accuracy" : "mae"; }
};

/// An output of a model that has a target of its own. The first has no name.
struct Head {
  std::string name;
  LossOptions loss;
};

enum class OptimizerKind { sgd, adam, adamw, lamb };

struct OptimizerOptions {
  OptimizerKind kind{};
  double momentum{};
  bool nesterov{};
  double beta1{};
  double beta2{};
  double eps{};
  double weight_decay{};
  std::optional<double> clip_norm;
  std::optional<double> ema;  ///< the decay of the weights' moving average
};

enum class ScheduleKind { constant, cosine, linear, step };

struct ScheduleOptions {
  ScheduleKind kind{};
  double lr{};
  int64_t warmup_steps{};
  std::vector<int64_t> milestones;
  double gamma{};
};

}  // namespace hpctrain
