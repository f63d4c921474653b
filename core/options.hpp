#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/samples.hpp"

// The settings that the configuration reads and the models act on. Their defaults are in the table of keys.

namespace hpctrain {

enum class Precision { fp32, tf32, bf16 };

enum class InputFunction { none, log1p };

/// x = (function(x * scale) - mean) / std.
struct InputTransform {
  double scale{};
  InputFunction function{};
  std::vector<double> mean;  ///< one value, or one for each kept channel
  std::vector<double> std;   ///< likewise
};

/// One line of [layers], not yet understood.
struct LayerLine {
  std::string name;
  std::string definition;  ///< as in "conv 32 kernel=3"
  std::string origin;      ///< for messages, as in "config.ini:12"
};

enum class LossKind { cross_entropy, mse };

struct LossOptions {
  LossKind kind{};
  double label_smoothing{};

  TargetKind target_kind() const { return kind == LossKind::cross_entropy ? TargetKind::labels : TargetKind::values; }
};

enum class OptimizerKind { sgd, adam, adamw };

struct OptimizerOptions {
  OptimizerKind kind{};
  double momentum{};
  bool nesterov{};
  double beta1{};
  double beta2{};
  double eps{};
  double weight_decay{};
  std::optional<double> clip_norm;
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
