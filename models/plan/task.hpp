#pragma once

#include <cstdint>

#include "core/batch.hpp"
#include "core/feedback.hpp"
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
  bool infers_tiles = false;
  bool lacks_targets = false;  ///< whether the loader may deliver targets that are missing or padding
  std::vector<Head> heads;     ///< of the graph's outputs after the first
  ExtraFields fields;          ///< of a batch, which in training may lack those that only the host reads
  int64_t steps = 1;           ///< how often the model is applied, each time to its own forecast
  bool is_residual = false;    ///< whether the first output is the change from the last input
  Feedback feedback;
  bool composes_attention = false;  ///< whether the device's fused attention has given way to the composed form

  std::vector<Head> all_heads() const;
  const ExtraField* find_field(FieldRole role, const std::string& section = "", int64_t step = 0) const {
    return hpctrain::find_field(fields, role, section, step);
  }
  /// Whether inference ends in the loss. That serves plain labels of several classes; all else has metrics that the
  /// host works out from the outputs.
  bool scores_on_device() const;

  /// What the device must still do to inputs of this format.
  InputTransform transform_of(const InputFormat& format) const {
    return format.is_normalised ? InputTransform{1, InputFunction::none, {0}, {1}} : transform;
  }
  /// The size of the largest batch of so many samples that it will be given.
  size_t batch_bytes(int64_t samples) const;
  bool scales_loss() const { return precision == Precision::fp16 && use == Use::training; }
  bool ignores_some_targets() const { return loss.ignore_index || lacks_targets; }
  /// Whether the output, and so a target, has a value for each of several positions.
  bool has_spatial_output() const { return graph.output_shape().positions() > 1; }
  /// The four bytes that a shift moves into a target from outside.
  int32_t target_padding() const { return loss.ignore_index ? ignored_label : 0; }
};

/// Throws ExitCode::bad_config if the loss or the augmentation does not fit the model's input and output.
void check_task(const Task& task);

}  // namespace hpctrain::models
