#include "runtime/train/task_builder.hpp"

#include <fmt/core.h>

#include "io/config/config.hpp"
#include "models/zoo/zoo.hpp"
#include "runtime/cluster/mpi_group.hpp"

namespace hpctrain {
namespace {

Precision choose_precision(std::optional<Precision> asked, const Device& device, RankGroup& ranks) {
  if (!asked) {
    const bool all_fast = !on_any_rank(ranks, !device.has_fast_bf16());
    return all_fast ? Precision::bf16 : Precision::fp32;
  }
  if (device.supports(*asked)) return *asked;
  throw Error(ExitCode::unavailable,
              fmt::format("rank {}'s {} cannot compute in {}", ranks.rank(), device.name(), to_string(*asked)),
              "Set train.precision to fp32 or auto.");
}

}  // namespace

Task build_task(Settings& settings, Data& data, const Device& device, RankGroup& ranks) {
  ModelSettings& model = settings.model;
  const bool built_in = model.layers.empty();
  if (built_in && !model.outputs) model.outputs = data.infer_outputs(ranks);
  const InputFormat& input = data.train.input_format();
  Graph graph = build_graph(
      built_in ? built_in_layers({model.name, input.shape, *model.outputs, model.options}) : model.layers, input.shape);
  if (list_tensors(graph).empty()) {
    throw Error(ExitCode::bad_config, "the model has no weights to train", "Add a conv or linear layer to [layers].");
  }
  data.match_targets(graph.output_shape(), ranks);
  settings.train.precision = choose_precision(settings.train.precision, device, ranks);
  return {std::move(graph),
          input,
          data.validation ? data.validation->input_format() : input,
          settings.data.transform,
          settings.train.loss,
          settings.optimizer,
          *settings.train.precision,
          settings.data.augment,
          settings.train.seed};
}

}  // namespace hpctrain
