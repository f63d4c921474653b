#include "runtime/check/gpu_check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <utility>

#include "core/log.hpp"
#include "core/message.hpp"
#include "core/text.hpp"
#include "io/data/loader.hpp"
#include "models/backends/cpu/device/cpu_device.hpp"
#include "models/ops/optimizer.hpp"
#include "models/passes/pipeline.hpp"
#include "models/plan/loss_terms.hpp"
#include "runtime/telemetry/named_range.hpp"

namespace hpctrain::check {
namespace {

// On two samples a batch norm passes almost no gradient back, so more are taken where they cost little.
constexpr int64_t most_samples_compared = 8;
constexpr cluster::Seconds brief_comparison{2};

/// Equal for tasks that run the same kernels on the same shapes, whatever their rates and seeds.
std::string kernels_of(const models::Task& task) {
  MessageWriter key;
  for (const models::Layer& layer : task.graph.layers) key(layer.name, layer.definition);
  if (task.graph.imported) key(task.graph.imported->digest);
  for (const models::TensorSpec& tensor : task.graph.tensors) key(tensor.frozen);
  key(to_string(task.training_input.shape), task.recomputes);
  key(task.training_input.type, task.training_input.strides, task.transform_of(task.training_input).function);
  key(task.augment.flip, task.augment.rot90, task.augment.shift > 0);
  key(task.loss.kind, task.loss.label_smoothing > 0, task.loss.class_weights.empty());
  for (const LossTerm& term : task.loss.sum) key(term.kind, term.factor == 1);
  key(models::factors_follow_targets(task), task.loss.soft_labels, task.loss.pos_weight.empty(), task.steps,
      task.is_residual);
  for (const ExtraField& field : task.fields) key(field.name(), to_string(field.shape));
  for (const Head& head : task.heads) key(head.name, head.loss.kind, head.loss.terms());
  key(task.optimizer.ema.has_value(), std::ranges::all_of(task.graph.tensors, &models::TensorSpec::decays));
  key(task.optimizer.kind, models::update_rule(task.optimizer));
  return key.bytes();
}

// A model that is sure of the true labels, or whose first samples are all ignored, would have no gradient to compare.
/// A residual model subtracts from its targets, and a result of NaN could not be compared.
void fill_missing(std::vector<std::byte>& targets) {
  const std::span values(reinterpret_cast<float*>(targets.data()), targets.size() / sizeof(float));
  std::ranges::replace_if(
      values, [](float value) { return std::isnan(value); }, 0.0F);
}

void draw_labels(const models::Task& task, std::vector<std::byte>& targets) {
  std::mt19937 random(1);
  std::uniform_int_distribution<int32_t> classes(0, static_cast<int32_t>(task.graph.output_shape().channels) - 1);
  const std::span labels(reinterpret_cast<int32_t*>(targets.data()), targets.size() / sizeof(int32_t));
  for (size_t index = 0; index < labels.size(); ++index)
    labels[index] = task.ignores_some_targets() && index % 8 == 7 ? ignored_label : classes(random);
}

}  // namespace

void GpuCheck::take_step(const config::Settings& settings, startup::Setup& setup) {
  std::string kernels = kernels_of(setup.task);
  if (hardware_.job_placement.device() != config::DeviceKind::cuda || checked_.contains(kernels)) return;
  due_ = std::move(kernels);
  const telemetry::NamedRange range(*hardware_.device, "compare with the CPU");
  if constexpr (HPCTRAIN_HAS_CPU) {
    threads_ = static_cast<int>(settings.runtime.threads.value_or(rank_placement().threads));
    cpu_ = models::cpu::make_device(threads_, rank_placement().ranks_on_host);
  } else {
    return leave_out("as this build has no CPU back end", "Install oneDNN and build again to have it compared.");
  }
  timeout_ = settings.runtime.timeout;
  const data::Dataset& data = setup.data.train;
  TrialStep step{setup.task, settings.train.deterministic, setup.workload.training.micro_batch};
  step.task.precision = Precision::fp32;
  step.task.bf16_exchange = false;
  step.samples = choose_samples(step.task, std::min(most_samples_compared, data.epoch_size()), step.micro_batch);
  if (step.samples == 0) return;

  read_first_items(data, step);
  if (step.task.loss.target_kind() == TargetKind::labels) draw_labels(step.task, step.targets);

  const models::Region& model = setup.engine.plan().state.model;
  step.model.resize(model.bytes / sizeof(float));
  Downloader(*hardware_.device, ranks_.monitor())
      .copy(reinterpret_cast<std::byte*>(step.model.data()), setup.engine.address(model), model.bytes);
  step_ = std::move(step);
}

void GpuCheck::read_first_items(const data::Dataset& data, TrialStep& step) {
  data::Loader loader(
      data, {config::Shuffle::none, step.task.seed, step.samples, 1},
      [request = std::optional(data::Request{0, 0, step.samples})]() mutable {
        return std::exchange(request, std::nullopt);
      },
      *hardware_.device, *hardware_.device);
  std::optional<data::Batch> batch;
  ranks_.monitor().wait_until("data from storage", [&] { return (batch = loader.try_take()).has_value(); });
  const std::byte* inputs = batch.value().bytes.data();
  const std::byte* targets = inputs + batch.value().offset(field::target);
  step.inputs.assign(inputs, inputs + step.samples * data.item_format().sample_bytes());
  step.targets.assign(targets, targets + step.samples * data.item_target_bytes());
  step.task.fields = data.extra_fields();
  for (const ExtraField& field : step.task.fields) {
    const auto* words = batch.value().on_host().field<std::byte>(field.name());
    std::vector<std::byte>& copy = step.fields.emplace_back(words, words + step.samples * field.sample_bytes());
    if (step.task.is_residual && field.role == FieldRole::target && field.section.empty()) fill_missing(copy);
  }
  if (step.task.is_residual) fill_missing(step.targets);
}

int64_t GpuCheck::choose_samples(const models::Task& task, int64_t most, int64_t micro_batch) {
  // An operator that outlasted the timeout would be taken for a rank that is stuck.
  const cluster::Seconds allowed = std::max(cluster::Seconds(0), std::min(time_left_, timeout_));
  const models::Plan plan = models::make_plan(task, hardware_.device->fusions(), 1, 1);
  ComparisonCost cost;
  for (int64_t samples = most; samples > 0; --samples) {
    cost = estimate_comparison(task, plan, samples, micro_batch, threads_);
    const cluster::Seconds limit = samples > 2 ? std::min(allowed, brief_comparison) : allowed;
    if (cost.time <= limit && cost.bytes <= cpu_->free_memory()) return samples;
  }
  if (cost.time > allowed) {
    leave_out(
        fmt::format("as one sample would take about {} on {}, and {} is allowed", format_duration(cost.time.count()),
                    counted(threads_, "thread"), format_duration(allowed.count())),
        "To have it compared, check the model on smaller inputs, or give each rank more CPUs.");
  } else {
    leave_out(fmt::format("as one sample needs {} of host memory a rank", format_bytes(cost.bytes)),
              "To have it compared, check the model on smaller inputs, or ask for more memory.");
  }
  return 0;
}

bool GpuCheck::run() {
  const std::optional<std::string> kernels = std::exchange(due_, std::nullopt);
  if (!kernels) return true;
  bool agrees = false;
  if (const std::optional<TrialStep> step = std::exchange(step_, std::nullopt)) {
    const telemetry::NamedRange range(*hardware_.device, "compare with the CPU");
    const std::string gpu = fmt::format("{} ({}) of rank {} on {}", rank_placement().gpu_uuid,
                                        rank_placement().gpu_name, rank_placement().rank, rank_placement().host);
    try {
      const ComparisonResult result = compare_step(*step, *hardware_.device, *cpu_, ranks_.monitor(), time_left_);
      time_left_ -= result.cpu_time;
      agrees = result.kind == ComparisonResult::Kind::agrees;
      if (result.kind == ComparisonResult::Kind::left_out)
        leave_out(result.detail, "The job's other checks still hold.");
      if (result.kind == ComparisonResult::Kind::differs) {
        diagnostics_.add({ExitCode::unavailable, fmt::format("{} disagrees with the CPU {}", gpu, result.detail),
                          "Do not train on it. If other GPUs of its model pass, the card is faulty: tell the cluster's "
                          "administrators. If all fail, try another cuDNN, CUDA or driver, and report this message."});
      }
    } catch (const Error& fault) {
      diagnostics_.add({fault.code(), fmt::format("a trial step failed on {}: {}", gpu, fault.what()), fault.advice()});
    }
  }
  diagnostics_.settle(ranks_);
  const int64_t agreeing = std::ranges::count(cluster::gather_values(ranks_, static_cast<int>(agrees)), 1);
  // Only now is it sure that no rank has given the model up, so that all pass over the same ones.
  checked_.insert(*kernels);
  if (agreeing > 0) {
    log::info(fmt::format("a training step in fp32 gave the CPU's loss, gradients and update on {} of {}", agreeing,
                          counted(ranks_.size(), "GPU")));
  }
  return agreeing == ranks_.size();
}

void GpuCheck::leave_out(const std::string& detail, const char* advice) {
  diagnostics_.warn(fmt::format("on {}, left out comparing a training step on the GPU with the CPU, {}",
                                rank_placement().host, detail),
                    advice);
}

}  // namespace hpctrain::check
