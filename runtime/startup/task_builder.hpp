#pragma once

#include <vector>

#include "io/config/settings.hpp"
#include "models/backends/device.hpp"
#include "models/plan/plan.hpp"
#include "runtime/checkpoint/weights.hpp"
#include "runtime/cluster/mpi_group.hpp"
#include "runtime/startup/data.hpp"

namespace hpctrain {

/// The layers for samples of this shape, frozen as `model` says. A built-in model must have its outputs. Its other
/// options that are `auto` are replaced by those of `weights`, which may be none, and otherwise by what fits the input.
Graph build_model(ModelSettings& model, const Shape& input, const Weights& weights);

/// A task for `graph`. It replaces `auto` in the settings' precision by what it chose. All ranks call it.
Task make_task(Use use, Graph graph, const InputFormat& input, Settings& settings, const Device& device,
               MpiGroup& ranks);

/// The model to train on this data and device, with the targets matched to its output. It replaces `auto` in the
/// settings' model and precision by what it chose. All ranks call it.
Task build_training_task(Settings& settings, Data& data, const Weights& init, bool resumes, const Device& device,
                         MpiGroup& ranks);

}  // namespace hpctrain
