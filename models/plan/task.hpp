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
  /// Whether inference is on tiles. Those are scored once they are blended, so its program then has no loss.
  bool infers_tiles = false;
  bool pads_targets = false;  ///< whether the loader may deliver positions that count in no loss

  /// What the device must still do to inputs of this format.
  InputTransform transform_of(const InputFormat& format) const {
    return format.is_normalised ? InputTransform{1, InputFunction::none, {0}, {1}} : transform;
  }
  /// The size of the largest batch of so many samples that it will be given.
  size_t batch_bytes(int64_t samples) const;
  bool ignores_some_labels() const { return loss.ignore_index || pads_targets; }
  /// Whether the output, and so a target, has a value for each of several positions.
  bool has_spatial_output() const { return graph.output_shape().positions() > 1; }
  /// The four bytes that a shift moves into a target from outside.
  int32_t target_padding() const { return loss.ignore_index ? ignored_label : 0; }
};

/// Throws ExitCode::bad_config if the loss or the augmentation does not fit the model's input and output.
void check_task(const Task& task);

}  // namespace hpctrain::models
