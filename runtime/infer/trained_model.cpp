#include "runtime/infer/trained_model.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/config/config.hpp"
#include "io/data/sampling/tile_sampler.hpp"
#include "models/frontends/zoo/zoo.hpp"
#include "models/ops/gemm.hpp"
#include "models/passes/pipeline.hpp"
#include "models/weights/tensors.hpp"
#include "runtime/startup/attention_trial.hpp"
#include "runtime/startup/memory_budget.hpp"
#include "runtime/startup/smaller_patch.hpp"
#include "runtime/startup/task_builder.hpp"
#include "runtime/validation/validator.hpp"

namespace hpctrain::infer {
namespace {

// The host holds several passes' samples and outputs, and one of this size already keeps any device busy.
constexpr size_t most_host_bytes_a_pass = size_t{128} << 20;

/// Without the axes of length 1, which change no order.
std::vector<int64_t> long_axes(const Shape& shape) {
  std::vector<int64_t> sizes{shape.channels, shape.extent.d, shape.extent.h, shape.extent.w};
  std::erase(sizes, 1);
  return sizes;
}

// A linear layer takes any samples with as many values, though each weight then meets another position than in
// training. Samples that were flattened beforehand may well be in the right order.
void refuse_other_arrangement(const models::Graph& graph, const Shape& input,
                              const checkpoint::TrainingRecord& record) {
  const bool flattens = std::ranges::any_of(graph.nodes(), [](const models::Node& node) {
    const auto* linear = node.as<models::ops::LinearOp>();
    return linear && linear->from.positions() > linear->geometry.rows;
  });
  if (!flattens || !record.input) return;
  const std::vector<int64_t> trained = long_axes(*record.input);
  if (trained == long_axes(input) || trained.size() < 2 || long_axes(input).size() < 2) return;
  throw Error(ExitCode::bad_data,
              fmt::format("the samples are {}, but according to {} the model was trained on {}", to_string(input),
                          record.source, to_string(*record.input)),
              "A model with a linear layer on its positions takes only that shape. If the axes were misread, set "
              "data.input_axes.");
}

// Tiles come in passes that do not depend on the ranks, so that any number of them gives the same bits.
int64_t most_items_a_pass(const models::Task& task, const data::Dataset& dataset, int64_t batch, int ranks) {
  if (!dataset.volumes()) return ceil_div(std::min(batch, dataset.size()), ranks);
  const data::TilePlan plan(dataset.volumes()->runs(), task.graph.output_shape(), dataset.overlap());
  return std::min(batch, plan.tiles_before(plan.slabs()));
}

int64_t largest_useful_pass(const models::Task& task, const data::Dataset& dataset, int64_t batch,
                            const models::Device& device, int ranks) {
  size_t output_bytes = 0;
  for (size_t head = 0; head <= task.heads.size(); ++head)
    output_bytes += task.steps * task.graph.output_shape(head).elements() * sizeof(float);
  const size_t most_bytes = dataset.volumes() ? most_host_bytes_a_pass / 8 : most_host_bytes_a_pass;
  const models::Plan plan = models::make_plan(task, device.fusions(), 1, 1);
  const auto is_useful = [&, liked = device.preferred_pass_bytes()](int64_t count) {
    if (std::max(task.batch_bytes(count), count * output_bytes) > most_bytes) return false;
    return !liked || models::arena_bytes_for(plan, count, count) <= *liked;
  };
  return std::max<int64_t>(1, startup::largest_count(most_items_a_pass(task, dataset, batch, ranks), is_useful));
}

}  // namespace

models::Task build_inference_task(models::Use use, config::Settings& settings, const data::Dataset& dataset,
                                  checkpoint::Weights& weights, const models::Device& device,
                                  cluster::MpiGroup& ranks) {
  config::ModelSettings& model = settings.model;
  // Weights that lack the head are refused below, with all else that they lack.
  if (model.is_built_in() && !model.outputs)
    model.outputs = models::outputs_in(checkpoint::shapes_in(weights), model.name).value_or(1);
  const InputFormat& input = dataset.item_format();
  models::Task task = startup::make_task(
      use, startup::build_model(model, input.shape, weights, startup::ports_of(settings.data, dataset)), input,
      settings, device, ranks);
  const std::vector<models::TensorSpec>& specs = task.graph.tensors;
  weights.tensors = models::match_tensors(
      specs, checkpoint::tensors_for(specs, {weights.source, std::move(weights.tensors), weights.aliases}),
      weights.source, fmt::format(" These samples are {}.", to_string(input.shape)));
  if (weights.record) refuse_other_arrangement(task.graph, input.shape, *weights.record);
  return task;
}

TrainedModel::TrainedModel(const models::Task& task, const checkpoint::Weights& weights, const data::Dataset& dataset,
                           const config::Settings& settings, models::Device& device, cluster::MpiGroup& ranks)
    : task_(task),
      device_(device),
      engine_(task, plan_work(dataset, settings, ranks), device, ranks.monitor()),
      feeder_(device.make_feeder(task.batch_bytes(capacity_))) {
  checkpoint::load_everywhere(weights.tensors, engine_.plan().tensors, engine_.plan().state.model, engine_, ranks);
  log::info("the weights are those of " + weights.source);
  if (!settings.train.deterministic) engine_.tune(ranks);
}

// The operators' workspace is known only once they are made, so a plan that turns out too large is made again.
models::CompiledPlan TrainedModel::plan_work(const data::Dataset& dataset, const config::Settings& settings,
                                             cluster::MpiGroup& ranks) {
  const startup::MemoryBudget budget(device_, device_.free_memory(), ranks);
  const auto compile = [&](const models::Task& task) {
    const std::vector<int64_t> sizes = validation::pass_sizes(task, dataset, capacity_, ranks);
    return models::CompiledPlan(task, {capacity_, {}, sizes}, settings.train.deterministic, device_);
  };
  const auto need_of = [&](const models::Task& task, const models::CompiledPlan& compiled) {
    const size_t feeder_bytes = models::Feeder::slots * task.batch_bytes(capacity_);
    return std::ranges::max(cluster::gather_values(ranks, compiled.device_bytes() + feeder_bytes));
  };
  const std::string item = dataset.volumes() ? "tile" : "sample";
  capacity_ = std::ranges::min(
      cluster::gather_values(ranks, largest_useful_pass(task_, dataset, settings.train.batch, device_, ranks.size())));
  models::Task planned = task_;
  while (true) {
    models::CompiledPlan compiled = compile(planned);
    const size_t need = need_of(task_, compiled);
    if (need <= budget.bytes()) {
      if (!startup::passes_attention_trial(compiled, settings.train.deterministic, device_, ranks)) {
        planned.composes_attention = true;
        continue;
      }
      log::info(fmt::format("model: {} in {}, {} of memory a rank, in passes of up to {}",
                            counted(compiled.plan.tensors.parameter_count(), "parameter"),
                            config::to_string(task_.precision), format_bytes(compiled.device_bytes()),
                            counted(capacity_, item)));
      return compiled;
    }
    if (capacity_ == 1) {
      throw startup::with_patch_that_fits({ExitCode::unavailable, budget.shortage(need, "one " + item),
                                           "Use smaller inputs, train.precision = bf16, or a device with more memory."},
                                          planned, settings.model, [&](const models::Task& smaller) {
                                            return need_of(smaller, compile(smaller)) <= budget.bytes();
                                          });
    }
    capacity_ = std::clamp<int64_t>(budget.scale_down(capacity_, need, compiled.plan.state.bytes), 1, capacity_ - 1);
  }
}

}  // namespace hpctrain::infer
