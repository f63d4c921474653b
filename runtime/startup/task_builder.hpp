#pragma once

#include <vector>

#include "io/config/settings.hpp"
#include "models/backends/device.hpp"
#include "models/frontends/layers/layers.hpp"
#include "models/plan/task.hpp"
#include "runtime/checkpoint/weights.hpp"
#include "runtime/cluster/mpi_group.hpp"
#include "runtime/startup/data.hpp"

namespace hpctrain::startup {

/// The layers for samples of this shape, frozen as `model` says. A built-in model must have its outputs. Its other
/// options that are `auto` are replaced by those of `weights`, which may be none, and otherwise by what fits the input.
models::Graph build_model(config::ModelSettings& model, const Shape& input, const checkpoint::Weights& weights,
                          const models::NamedPorts& ports = {});
/// The inputs and heads that the sections [data.NAME] give a model.
models::NamedPorts ports_of(const config::DataSettings& settings, const data::Dataset& dataset);

/// The outputs after the first, by their names.
std::map<std::string, Shape> head_shapes(const models::Graph& graph);
/// Gives the task what only the data can tell, once any targets are matched and scaled, and checks it again.
void attach_fields(models::Task& task, const data::Dataset& dataset, const config::DataSettings& settings);

/// The task that the settings describe, once their precision is chosen.
models::Task task_of(models::Use use, models::Graph graph, const InputFormat& input, const config::Settings& settings);

/// A task for `graph`. It replaces `auto` in the settings' precision by what it chose. All ranks call it.
models::Task make_task(models::Use use, models::Graph graph, const InputFormat& input, config::Settings& settings,
                       const models::Device& device, cluster::MpiGroup& ranks);

/// The model to train on this data and device, with the targets matched to its output. It replaces `auto` in the
/// settings' model and precision by what it chose. All ranks call it.
models::Task build_training_task(config::Settings& settings, Data& data, const checkpoint::Weights& init, bool resumes,
                                 const models::Device& device, cluster::MpiGroup& ranks);

}  // namespace hpctrain::startup
