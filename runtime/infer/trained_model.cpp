#include "runtime/infer/trained_model.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/config/config.hpp"
#include "io/output/output_folder.hpp"
#include "models/zoo/zoo.hpp"
#include "runtime/sweep/trial_settings.hpp"
#include "runtime/train/memory_budget.hpp"
#include "runtime/train/task_builder.hpp"

namespace hpctrain {
namespace {

namespace fs = std::filesystem;

// The host holds several passes' samples and outputs, and one of this size already keeps any device busy.
constexpr size_t most_host_bytes_a_pass = size_t{128} << 20;

void require_model(const OutputFolder& folder) {
  if (folder.has_model()) return;
  std::error_code unreadable;
  throw Error(
      ExitCode::bad_data, fmt::format("there is no trained model: {} is missing", folder.model().string()),
      fs::exists(folder.best_model(), unreadable)
          ? "The run has not finished. For its best model so far, add --weights " + folder.best_model().string() + "."
          : "Train it to the end first, set output.dir to its run's folder, or add --weights FILE.");
}

int64_t largest_useful_pass(const Task& task, const Dataset& dataset, int64_t batch, const Device& device, int ranks) {
  const size_t output_bytes = task.graph.output_shape().elements() * sizeof(float);
  const auto is_useful = [&, liked = device.preferred_pass_bytes()](int64_t count) {
    if (std::max(batch_bytes(dataset, count), count * output_bytes) > most_host_bytes_a_pass) return false;
    return !liked || Plan(task, count, count).arena_bytes() <= *liked;
  };
  return std::max<int64_t>(1, largest_count(ceil_div(std::min(batch, dataset.size()), ranks), is_useful));
}

}  // namespace

Settings share_trained_settings(const ConfigSource& source, const fs::path& weights, MpiGroup& ranks) {
  Configuration config = share_configuration(source, ranks);
  if (!config.sweep) return config.settings;
  if (ranks.rank() == 0) config.settings = choose_trained_trial(*config.sweep, config.settings, weights);
  return deserialize_settings(ranks.broadcast(serialize(config.settings)));
}

Weights read_trained_weights(const fs::path& file, const Settings& settings, RankGroup& ranks) {
  const OutputFolder folder(settings.output.dir);
  if (ranks.rank() == 0 && file.empty()) require_model(folder);
  return read_weights(file.empty() ? folder.model() : file, ranks);
}

Task build_inference_task(Use use, Settings& settings, const Dataset& dataset, Weights& weights, const Device& device,
                          MpiGroup& ranks) {
  ModelSettings& model = settings.model;
  model.init_skip.clear();
  model.freeze.clear();
  // Weights that lack the head are refused below, with all else that they lack.
  if (model.layers.empty() && !model.outputs) model.outputs = outputs_in(weights.tensors, model.name).value_or(1);
  const InputFormat& input = dataset.input_format();
  Task task = make_task(use, build_model(model, input.shape, weights), input, settings, device, ranks);
  weights.tensors = match_tensors(
      list_tensors(task.graph), std::move(weights.tensors), weights.source,
      fmt::format(
          " These samples are {}. If the run had --set options, give them again or use its config.resolved.ini.",
          to_string(input.shape)));
  return task;
}

TrainedModel::TrainedModel(const Task& task, const Weights& weights, const Dataset& dataset, const Dealer& dealer,
                           const TrainSettings& settings, Device& device, MpiGroup& ranks)
    : engine(task, plan_work(task, dataset, dealer, settings, device, ranks), device, ranks.monitor()),
      feeder(device.make_feeder(batch_bytes(dataset, capacity))) {
  load_everywhere(weights.tensors, engine.plan().tensors, engine.plan().state.model, engine, ranks);
  log::info("the weights are those of " + weights.source);
  if (!settings.deterministic) engine.tune(ranks);
}

// The operators' workspace is known only once they are made, so a plan that turns out too large is made again.
CompiledPlan TrainedModel::plan_work(const Task& task, const Dataset& dataset, const Dealer& dealer,
                                     const TrainSettings& settings, Device& device, MpiGroup& ranks) {
  const MemoryBudget budget(device, device.free_memory(), ranks);
  capacity =
      std::ranges::min(gather_values(ranks, largest_useful_pass(task, dataset, settings.batch, device, ranks.size())));
  while (true) {
    deal = dealer(capacity);
    CompiledPlan compiled(task, {capacity, {}, deal.pass_sizes(capacity)}, settings.deterministic, device);
    const size_t feeder_bytes = Feeder::slots * batch_bytes(dataset, capacity);
    const size_t need = std::ranges::max(gather_values(ranks, compiled.device_bytes() + feeder_bytes));
    if (need <= budget.bytes()) {
      log::info(fmt::format("model: {} in {}, {} of memory a rank, in passes of up to {}",
                            counted(compiled.plan.tensors.parameter_count(), "parameter"), to_string(task.precision),
                            format_bytes(compiled.device_bytes()), counted(capacity, "sample")));
      return compiled;
    }
    if (capacity == 1) {
      throw Error(ExitCode::unavailable, budget.shortage(need, "one sample"),
                  "Use smaller inputs, train.precision = bf16, or a device with more memory.");
    }
    capacity = std::clamp<int64_t>(budget.scale_down(capacity, need, compiled.plan.state.bytes), 1, capacity - 1);
  }
}

}  // namespace hpctrain
