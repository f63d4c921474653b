#include "runtime/cli/model_command.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/single_rank.hpp"
#include "io/config/config.hpp"
#include "models/backends/cpu/device/cpu_device.hpp"
#include "models/backends/fusions.hpp"
#include "models/frontends/layers/listing.hpp"
#include "models/passes/pipeline.hpp"
#include "models/plan/plan_listing.hpp"
#include "runtime/startup/data.hpp"
#include "runtime/startup/task_builder.hpp"
#include "runtime/train/batch_partition.hpp"

namespace hpctrain::cli {
namespace {

// It reads the targets only if a built-in model's outputs depend on them, and then sets those, or if the plan does.
data::Dataset survey_data(config::Settings& settings, bool for_plan, RankGroup& ranks) {
  config::ModelSettings& model = settings.model;
  const bool needs_outputs = startup::head_follows_targets(model);
  const config::DataSettings& data = settings.data;
  const bool needs_targets =
      needs_outputs || (for_plan && (data.weight || data.forecast.lead > 0 || !data.sections.empty()));
  const auto open = [&](data::Split split) {
    const data::TargetRules rules = needs_targets ? data::TargetRules(settings.train.loss) : TargetKind::none;
    return data::Dataset(settings.data, split, rules, ranks, {.batch = settings.train.batch, .may_map = false});
  };
  data::Dataset train = open(data::Split::train);
  if (needs_outputs) {
    std::optional<data::Dataset> validation;
    startup::read_like(train, settings.data);
    if (!settings.data.validation.empty()) validation.emplace(open(data::Split::validation));
    startup::resolve_classes(settings, train, validation ? &*validation : nullptr, ranks);
    startup::fit_head_to_targets(model, train, validation, ranks);
  }
  return train;
}

bool cpu_has_fast_bf16() {
  if constexpr (HPCTRAIN_HAS_CPU) return models::cpu::make_device(1, 1)->has_fast_bf16();
  return false;
}

// No device is asked, so that a login node can show the plan of a job that will run on GPUs.
std::string describe_plan(models::Graph graph, data::Dataset& dataset, config::Settings& settings, RankGroup& ranks) {
  using config::DeviceKind;
  const bool on_gpu =
      settings.runtime.device.value_or(HPCTRAIN_HAS_CUDA ? DeviceKind::cuda : DeviceKind::cpu) == DeviceKind::cuda;
  config::TrainSettings& train = settings.train;
  if (!train.precision) train.precision = on_gpu || cpu_has_fast_bf16() ? Precision::bf16 : Precision::fp32;
  models::Task task = startup::task_of(models::Use::training, std::move(graph), dataset.item_format(), settings);
  if (dataset.target_kind() != TargetKind::none) {
    dataset.match_targets(task.graph.output_shape(), ranks, startup::head_shapes(task.graph));
    task.lacks_targets = dataset.lacks_targets();
  }
  startup::attach_fields(task, dataset, settings.data);
  task.recomputes = train.recompute.value_or(false);
  if (!train.micro_batch && task.graph.has_batch_norm())
    train.micro_batch = hpctrain::train::batch_norm_micro_batch(train.batch);
  const int64_t samples = std::min(train.micro_batch.value_or(train.batch), train.batch);
  const models::Plan plan =
      models::make_plan(task, on_gpu ? models::cuda::fusions() : models::cpu::fusions(), samples, samples);
  return fmt::format("The plan for {} in {}, for one micro-batch of N = {}: {}", on_gpu ? "cuda" : "cpu",
                     config::to_string(task.precision), samples, models::list_plan(plan, task.graph));
}

}  // namespace

std::string describe_model(const ModelOptions& options) {
  config::Settings settings = config::read_settings(options.config.file, options.config.overrides);
  SingleRank ranks;
  data::Dataset dataset = survey_data(settings, options.plan, ranks);
  config::ModelSettings& model = settings.model;
  const checkpoint::Weights init =
      model.is_built_in() ? checkpoint::read_starting_weights(model, ranks) : checkpoint::Weights{};
  models::Graph graph =
      startup::build_model(model, dataset.item_format().shape, init, startup::ports_of(settings.data, dataset));
  return options.plan ? describe_plan(std::move(graph), dataset, settings, ranks) : models::list_layers(graph);
}

}  // namespace hpctrain::cli
