#include "models/plan/task.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/batch.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace hpctrain::models {
namespace {

void check_augmentation(const Task& task) {
  const AugmentOptions& moves = task.augment;
  const Shape& input = task.training_input.shape;
  const Shape& output = task.graph.output_shape();
  const auto misfit = [&](const std::string& move, const std::string& advice) {
    return Error(ExitCode::bad_config,
                 fmt::format("data.augment cannot {}: the model's input is {} and its output {}", move,
                             to_string(input), to_string(output)),
                 advice);
  };
  if (input.rank == 0)
    throw misfit("move plain vectors", "Remove it, or set data.input_axes if there are spatial axes.");
  for (int axis = 0; axis < 3 - input.rank; ++axis) {
    if (moves.flip[axis] != 0)
      throw misfit(fmt::format("flip {}", "DHW"[axis]), "1-D data has W, and 2-D has H and W.");
  }
  if (moves.rot90 && (input.rank < 2 || input.extent.h != input.extent.w || output.extent.h != output.extent.w)) {
    throw misfit("turn these samples", "rot90 needs H and W of the same length. Use flip instead.");
  }
  for (const ExtraField& field : task.fields) {
    const Shape& shape = field.shape;
    if (shape.positions() > 1 && (shape.rank != input.rank || (moves.rot90 && shape.extent.h != shape.extent.w)))
      throw misfit(fmt::format("move the {} of {} alike", field.name(), to_string(shape)), "Take it out.");
  }
  if (moves.shift > 0 && task.has_spatial_output() && output.extent != input.extent) {
    throw misfit("shift the targets with the inputs", "shift needs an output of the input's size, or of one position.");
  }
}

void check_weights(const Task& task, const Shape& weights) {
  const std::vector<Head> heads = task.all_heads();
  for (size_t head = 0; head < heads.size(); ++head) {
    const Shape output = task.graph.output_shape(head);
    const bool channels_fit =
        weights.channels == 1 || (weights.channels == output.channels && !heads[head].loss.has_classes());
    if (channels_fit && (weights.positions() == 1 || weights.extent == output.extent)) continue;
    throw Error(ExitCode::bad_config,
                fmt::format("data.weight is {} for each sample, which does not fit the output {}of {}",
                            to_string(weights), head == 0 ? "" : heads[head].name + " ", to_string(output)),
                "A weight is of a sample, of a position or, for values, of a channel. Check data.weight_axes.");
  }
}

void check_forecast(const Task& task) {
  const Shape& input = task.inference_input.shape;
  const Shape forecast{std::ssize(task.feedback.factor), input.extent, input.rank};
  if (task.graph.output_shape() == forecast) return;
  throw Error(ExitCode::bad_config,
              fmt::format("{} needs an output of {}, like a step of the targets, but the model gives {}",
                          task.is_residual ? "model.residual" : "a rollout", to_string(forecast),
                          to_string(task.graph.output_shape())),
              "Pad the convolutions, and give the last one a channel for each of the targets'.");
}

}  // namespace

size_t Task::batch_bytes(int64_t samples) const {
  const size_t targets = use == Use::prediction ? 0 : target_bytes(loss.target_kind(), graph.output_shape());
  return supervised_batch(std::max(training_input.sample_bytes(), inference_input.sample_bytes()), targets, fields)
      .bytes(samples);
}

std::vector<Head> Task::all_heads() const {
  std::vector<Head> all{{"", loss}};
  all.insert(all.end(), heads.begin(), heads.end());
  return all;
}

bool Task::scores_on_device() const {
  return use != Use::prediction && !infers_tiles && fields.empty() && loss.target_kind() == TargetKind::labels &&
         graph.output_shape().channels > 2;
}

void check_task(const Task& task) {
  const auto weights = std::ssize(task.loss.class_weights);
  const int64_t classes = task.graph.output_shape().channels;
  if (task.use != Use::prediction && weights > 0 && weights != classes) {
    throw Error(ExitCode::bad_config,
                fmt::format("train.class_weights has {}, but the model has {}", counted(weights, "value"),
                            counted(classes, "output")),
                "Give one weight for each class, or set model.outputs.");
  }
  if (const auto count = std::ssize(task.loss.pos_weight);
      task.use != Use::prediction && count > 1 && count != classes) {
    throw Error(ExitCode::bad_config,
                fmt::format("train.pos_weight has {} values, but the model has {}", count, counted(classes, "output")),
                "Give one value, or one for each output.");
  }
  if (const ExtraField* field = task.find_field(FieldRole::weight)) check_weights(task, field->shape);
  if (task.is_residual || task.steps > 1) check_forecast(task);
  const Shape& input = task.inference_input.shape;
  const Shape& output = task.graph.output_shape();
  if (task.infers_tiles && (output.extent != input.extent || output.rank != input.rank)) {
    throw Error(ExitCode::bad_config,
                fmt::format("data.patch needs an output for each position, but the model turns {} into {}",
                            to_string(input), to_string(output)),
                "Pad the convolutions, and choose a patch that the model's strides divide.");
  }
  if (task.use == Use::training && task.augment.any()) check_augmentation(task);
}

}  // namespace hpctrain::models
