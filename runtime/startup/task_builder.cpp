#include "runtime/startup/task_builder.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "io/config/config.hpp"
#include "models/frontends/layers/layers.hpp"
#include "models/frontends/pt2/pt2.hpp"
#include "models/frontends/zoo/zoo.hpp"
#include "models/weights/fine_tuning.hpp"
#include "runtime/startup/futile_training.hpp"
#include "runtime/startup/held_out.hpp"

namespace hpctrain::startup {
namespace {

Precision choose_precision(std::optional<Precision> asked, const models::Device& device, cluster::MpiGroup& ranks) {
  if (!asked) {
    const bool all_fast = !cluster::on_any_rank(ranks, !device.has_fast_bf16());
    return all_fast ? Precision::bf16 : Precision::fp32;
  }
  if (device.supports(*asked)) return *asked;
  throw Error(
      ExitCode::unavailable,
      fmt::format("rank {}'s {} cannot compute in {}", ranks.rank_in_job(), device.name(), config::to_string(*asked)),
      *asked == Precision::fp16 ? "Only GPUs can. Set train.precision to auto."
                                : "Set train.precision to fp16, which older GPUs have tensor cores for, or to auto.");
}

void fill_in_options(BuiltInOptions& options, const BuiltInOptions& recorded) {
  if (!options.width) options.width = recorded.width;
  if (!options.depth) options.depth = recorded.depth;
  if (!options.norm) options.norm = recorded.norm;
  if (!options.stem) options.stem = recorded.stem;
  if (!options.heads) options.heads = recorded.heads;
  if (!options.patch) options.patch = recorded.patch;
  if (!options.per_position) options.per_position = recorded.per_position;
}

models::Graph import_model(config::ModelSettings& model, const Shape& input, const models::NamedPorts& ports) {
  models::Graph graph = models::pt2::import_graph(model.file.value(), input, ports);
  const std::string& digest = graph.imported.value().digest;
  if (model.graph.value_or(digest) != digest) {
    throw Error(ExitCode::bad_config,
                fmt::format("{} holds another graph than the run was trained with: model.graph was {} and is now {}",
                            model.file->string(), *model.graph, digest),
                "Put the earlier export back. To train this one, pass --fresh or choose another output.dir. To predict "
                "with it and the run's weights, name it with --set model.file=FILE.");
  }
  model.graph = digest;
  return graph;
}

}  // namespace

models::Graph build_model(config::ModelSettings& model, const Shape& input, const checkpoint::Weights& weights,
                          const models::NamedPorts& ports) {
  std::vector<LayerLine> lines = model.layers;
  if (model.is_built_in()) {
    if (weights.record && weights.record->settings.model.name == model.name)
      fill_in_options(model.options, weights.record->settings.model.options);
    models::BuiltIn built_in{model.name, input, model.outputs.value(), model.options};
    model.options = built_in.options = models::complete_options(built_in, checkpoint::shapes_in(weights));
    lines = models::built_in_layers(built_in);
  }
  models::Graph graph = model.file ? import_model(model, input, ports) : models::build_graph(lines, input, ports);
  models::freeze_layers(graph, model.freeze);
  models::exempt_from_decay(graph, model.no_decay);
  return graph;
}

models::NamedPorts ports_of(const config::DataSettings& settings, const data::Dataset& dataset) {
  models::NamedPorts ports;
  for (const auto& [name, section] : settings.sections) {
    if (section.target) ports.heads.push_back(name);
    if (section.input)
      ports.inputs.emplace_back(name, find_field(dataset.extra_fields(), FieldRole::input, name)->shape);
  }
  return ports;
}

std::map<std::string, Shape> head_shapes(const models::Graph& graph) {
  std::map<std::string, Shape> shapes;
  for (size_t head = 1; head < graph.outputs.size(); ++head)
    shapes[graph.outputs[head].name] = graph.output_shape(head);
  return shapes;
}

void attach_fields(models::Task& task, const data::Dataset& dataset, const config::DataSettings& settings) {
  task.loss.soft_labels = dataset.has_soft_labels();
  for (Head& head : task.heads) head.loss.soft_labels = dataset.has_soft_labels(head.name);
  task.transform = dataset.transform();
  task.fields = dataset.extra_fields();
  task.steps = settings.forecast.rollout;
  task.is_residual = settings.forecast.is_residual;
  task.feedback = dataset.feedback(settings);
  models::check_task(task);
}

models::Task task_of(models::Use use, models::Graph graph, const InputFormat& input, const config::Settings& settings) {
  if (graph.tensors.empty() ||
      (use == models::Use::training && std::ranges::none_of(graph.tensors, &models::TensorSpec::is_trained))) {
    throw Error(ExitCode::bad_config, "the model has no weights to train",
                graph.imported ? "Export it with parameters that have requires_grad."
                               : "Add a conv or linear layer to [layers].");
  }
  // The loader shifts a patch itself, so that the sample moves in from outside.
  AugmentOptions moves = settings.data.augment;
  if (settings.data.has_patches()) moves.shift = 0;
  models::Task task{std::move(graph),
                    input,
                    input,
                    settings.data.transform,
                    settings.train.loss,
                    settings.optimizer,
                    settings.train.precision.value(),
                    moves,
                    settings.train.seed,
                    use};
  task.infers_tiles = settings.data.has_patches();
  for (const auto& [name, section] : settings.data.sections) {
    if (section.target) task.heads.push_back({name, config::loss_of_section(section, settings.train.loss)});
  }
  models::check_task(task);
  return task;
}

models::Task make_task(models::Use use, models::Graph graph, const InputFormat& input, config::Settings& settings,
                       const models::Device& device, cluster::MpiGroup& ranks) {
  settings.train.precision = choose_precision(settings.train.precision, device, ranks);
  return task_of(use, std::move(graph), input, settings);
}

models::Task build_training_task(config::Settings& settings, Data& data, const checkpoint::Weights& init, bool resumes,
                                 const models::Device& device, cluster::MpiGroup& ranks) {
  if (init.record) refuse_split_that_init_trained_on(*init.record, settings, data, ranks);
  config::ModelSettings& model = settings.model;
  fit_head_to_targets(model, data.train, data.validation, ranks);
  const InputFormat& input = data.train.item_format();
  models::Task task =
      make_task(models::Use::training, build_model(model, input.shape, init, ports_of(settings.data, data.train)),
                input, settings, device, ranks);
  if (model.file) models::pt2::require_training_mode(task.graph, *model.file);
  if (!resumes) refuse_single_class(task);
  if (data.validation) task.inference_input = data.validation->item_format();
  data.match_targets(task.graph.output_shape(), head_shapes(task.graph), settings.data, ranks);
  // The batches of validation have all that those of training do.
  attach_fields(task, data.validation ? *data.validation : data.train, settings.data);
  task.lacks_targets = data.train.lacks_targets();
  return task;
}

}  // namespace hpctrain::startup
