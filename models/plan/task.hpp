#pragma once

#include <cstdint>

#include "core/options.hpp"
#include "core/samples.hpp"
#include "models/ir/graph.hpp"

namespace hpctrain::models {

enum class Use {
  training,    ///< and validating
  evaluation,  ///< it needs no memory for gradients or an optimizer
  prediction,  ///< nor does it need targets
};

/// A model and all that shapes its arithmetic, but for the sizes of batches.
struct Task {
  Graph graph;
  InputFormat training_input;
  InputFormat inference_input;  ///< of the same shape, but perhaps stored another way
  InputTransform transform;
  LossOptions loss;
  OptimizerOptions optimizer;
  Precision precision{};
  AugmentOptions augment;
  uint64_t seed = 0;
  Use use = Use::training;
  bool bf16_exchange = false;  ///< whether gradients are rounded on their way between the ranks
  bool recomputes = false;     ///< whether the backward pass makes activations again, to save memory

  /// Whether the output, and so a target, has a value for each of several positions.
  bool has_spatial_output() const { return graph.output_shape().positions() > 1; }
  /// The four bytes that a shift moves into a target from outside.
  int32_t target_padding() const { return loss.ignore_index ? ignored_label : 0; }
};

/// Throws ExitCode::bad_config if the loss or the augmentation does not fit the model's input and output.
void check_task(const Task& task);

}  // namespace hpctrain::models
