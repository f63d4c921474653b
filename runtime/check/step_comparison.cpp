#include "runtime/check/step_comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"
#include "models/engine.hpp"
#include "models/ops/step.hpp"
#include "models/plan/program.hpp"
#include "runtime/check/reference_step.hpp"

namespace hpctrain::check {
namespace {

// What a core of ten years ago manages: in the CPU back end, and in copying and comparing.
constexpr double flops_a_thread = 2e10;
constexpr double bytes_compared_a_second = 4e8;

/// The step's first samples, as a batch on the GPU.
class TrialBatch {
 public:
  TrialBatch(const TrialStep& step, int64_t samples, models::Device& gpu) {
    const size_t input_bytes = step.inputs.size() / step.samples;
    const size_t target_bytes = step.targets.size() / step.samples;
    const auto layout = std::make_shared<BatchLayout>(supervised_batch(input_bytes, target_bytes, step.task.fields));
    on_host_ = gpu.allocate_host(layout->bytes(samples));
    on_gpu_ = gpu.allocate(layout->bytes(samples));
    const auto start_of = [&](std::string_view name) { return on_host_.get() + layout->offset(name, samples); };
    std::memcpy(start_of(field::input), step.inputs.data(), samples * input_bytes);
    std::memcpy(start_of(field::target), step.targets.data(), samples * target_bytes);
    for (size_t number = 0; number < step.fields.size(); ++number) {
      const ExtraField& extra = step.task.fields[number];
      std::memcpy(start_of(extra.name()), step.fields[number].data(), samples * extra.sample_bytes());
    }
    auto* keys = reinterpret_cast<SampleKey*>(start_of(field::keys));
    for (int64_t sample = 0; sample < samples; ++sample) keys[sample] = {sample, 0};
    gpu.upload(on_gpu_.get(), on_host_.get(), layout->bytes(samples));
    pass_ = {samples, on_gpu_.get(), layout};
  }

  const models::Pass& pass() const { return pass_; }

 private:
  Memory on_host_, on_gpu_;
  models::Pass pass_;
};

/// Hands each run of an operator to `around`, with a function that carries it out.
class InterceptedOperator final : public models::Operator {
 public:
  using Around = std::function<void(const models::Addresses&, const std::function<void()>& run)>;

  InterceptedOperator(std::unique_ptr<models::Operator> inner, Around around)
      : inner_(std::move(inner)), around_(std::move(around)) {}

  void run(const models::Pass& pass, const models::Addresses& buffers, std::byte* workspace) override {
    around_(buffers, [&] { inner_->run(pass, buffers, workspace); });
  }

 private:
  std::unique_ptr<models::Operator> inner_;
  Around around_;
};

class StepComparison {
 public:
  /// Throws ExitCode::unavailable if the GPU cannot take so many samples in fp32.
  StepComparison(const TrialStep& step, int64_t samples, models::Device& gpu, models::Device& cpu,
                 cluster::Monitor& monitor)
      : graph_(step.task.graph),
        options_{Precision::fp32, step.deterministic, std::min(step.micro_batch, samples), {samples}},
        gpu_(gpu),
        cpu_(cpu),
        monitor_(monitor),
        downloader_(gpu, monitor),
        rates_(gpu.allocate_host(sizeof(models::UpdateRates))),
        engine_(step.task,
                models::CompiledPlan(step.task, {options_.micro_batch, {samples}, {}}, step.deterministic, gpu), gpu,
                monitor),
        batch_(step, samples, gpu) {
    engine_.load(step.model);
    // A rate this large keeps the change of a weight well above the weight's own rounding.
    *reinterpret_cast<models::UpdateRates*>(rates_.get()) = {.lr = 1};
    gpu_.upload(engine_.address(engine_.plan().state.rates), rates_.get(), sizeof(models::UpdateRates));
  }

  ComparisonResult run(cluster::Seconds time_allowed) {
    time_allowed_ = time_allowed;
    intercept(engine_.compiled().training, engine_.plan().training);
    intercept(engine_.compiled().update, engine_.plan().update);
    engine_.train(batch_.pass(), [](size_t) {});
    last_written_.clear();
    engine_.update();
    return result_;
  }

 private:
  using Kind = ComparisonResult::Kind;

  /// What a buffer held when a step had written it.
  struct Written {
    size_t hash;
    size_t step;
  };

  void intercept(models::Operators& operators, const models::Program& program) {
    for (size_t index = 0; index < operators.size(); ++index) {
      operators[index] = std::make_unique<InterceptedOperator>(
          std::move(operators[index]),
          [this, &program, index](const models::Addresses& buffers, const auto& run_on_gpu) {
            if (result_.kind == Kind::agrees) compare(program, index, buffers, run_on_gpu);
          });
    }
  }

  void compare(const models::Program& program, size_t index, const models::Addresses& buffers,
               const std::function<void()>& run_on_gpu) {
    const std::string place = place_of(program, index);
    if (result_.cpu_time > time_allowed_)
      return conclude(Kind::left_out, fmt::format("from {} on, as the CPU's time was up", place));
    monitor_.note_progress();
    const auto started = cluster::Clock::now();
    cluster::Seconds fetching{};
    const auto fetch = [&](const Operand& operand, std::byte* to) {
      const auto asked = cluster::Clock::now();
      downloader_.copy(to, buffers.of<const std::byte>(operand.buffer), operand.bytes());
      fetching += cluster::time_since(asked);
      return std::hash<std::string_view>{}({reinterpret_cast<const char*>(to), operand.bytes()});
    };
    // The CPU would take a value that was spoilt between two steps for a sound input.
    const auto fetch_input = [&](const Operand& operand, std::byte* to) {
      const size_t hash = fetch(operand, to);
      const auto written = last_written_.find(operand.buffer.id);
      if (written == last_written_.end() || written->second.hash == hash) return;
      conclude(Kind::differs, fmt::format("at {}: the memory of its {} has been overwritten since {}", place,
                                          operand.name, place_of(program, written->second.step)));
    };
    const auto fetch_result = [&](const Operand& operand, std::byte* to) {
      last_written_[operand.buffer.id] = {fetch(operand, to), index};
    };

    std::optional<ReferenceStep> reference;
    try {
      reference.emplace(program.step(index), options_, cpu_, fetch_input);
    } catch (const Error& fault) {
      if (fault.code() != ExitCode::unavailable) throw;
      return conclude(Kind::left_out, fmt::format("from {} on, as {}", place, fault.what()));
    }
    if (result_.kind != Kind::agrees) return;
    if (!reference->run(batch_.pass()))
      return conclude(Kind::left_out, fmt::format("from {} on, as its results are not finite on the CPU", place));
    run_on_gpu();
    const auto mismatch = reference->compare(batch_.pass(), fetch_result, [this] { monitor_.note_progress(); });
    result_.cpu_time += cluster::time_since(started) - fetching;
    if (!mismatch) return;
    conclude(Kind::differs, fmt::format("at {}: it has {} of {} wrong in the {}, such as {:.6g} for {:.6g}", place,
                                        mismatch->count, counted(mismatch->operand.values, "value"),
                                        mismatch->operand.name, mismatch->found, mismatch->expected));
  }

  /// As in "layer 'conv1' (backward, conv weights)".
  std::string place_of(const models::Program& program, size_t index) const {
    const models::StepName name = program.name_step(index, graph_);
    if (!name.layer.empty()) return fmt::format("layer '{}' ({}, {})", name.layer, name.phase, name.kind);
    if (program.origins[index].phase == models::Origin::Phase::update) return fmt::format("the update ({})", name.kind);
    return fmt::format("the loss after layer '{}'", graph_.layers.back().name);
  }

  void conclude(Kind kind, std::string detail) {
    result_.kind = kind;
    result_.detail = std::move(detail);
  }

  const models::Graph& graph_;
  models::OperatorOptions options_;
  models::Device& gpu_;
  models::Device& cpu_;
  cluster::Monitor& monitor_;
  Downloader downloader_;
  Memory rates_;
  models::Engine engine_;
  TrialBatch batch_;
  cluster::Seconds time_allowed_{};
  std::map<int, Written> last_written_;  ///< by Buffer::id, in the program that is running
  ComparisonResult result_;
};

}  // namespace

ComparisonCost estimate_comparison(const models::Task& task, const models::Plan& plan, int64_t samples,
                                   int64_t micro_batch, int threads) {
  ComparisonCost cost;
  for (const models::Program* program : {&plan.training, &plan.update}) {
    for (size_t index = 0; index < program->size(); ++index) {
      const models::Step& step = program->step(index);
      const std::vector<Operand> operands = operands_of(step, samples, micro_batch);
      cost.bytes = std::max(cost.bytes, ReferenceStep::bytes_needed(operands));
      cost.time += cluster::Seconds(models::cost_of(step, samples, Precision::fp32).flops / (flops_a_thread * threads));
      for (const Operand& operand : operands) cost.time += cluster::Seconds(operand.bytes() / bytes_compared_a_second);
    }
  }
  // The step and the batch each hold the samples.
  const size_t sample_bytes =
      task.training_input.sample_bytes() + target_bytes(task.loss.target_kind(), task.graph.output_shape());
  cost.bytes += plan.state.model.bytes + 2 * samples * sample_bytes;
  return cost;
}

ComparisonResult compare_step(const TrialStep& step, models::Device& gpu, models::Device& cpu,
                              cluster::Monitor& monitor, cluster::Seconds time_allowed) {
  std::optional<StepComparison> comparison;
  for (int64_t samples = step.samples; !comparison; samples /= 2) {
    try {
      comparison.emplace(step, samples, gpu, cpu, monitor);
    } catch (const Error& fault) {
      if (fault.code() != ExitCode::unavailable) throw;
      if (samples == 1)
        return {ComparisonResult::Kind::left_out, fmt::format("as even one sample in fp32 fails: {}", fault.what())};
    }
  }
  return comparison->run(time_allowed);
}

void Downloader::copy(std::byte* to, const std::byte* from, size_t bytes) {
  for (size_t done = 0; done < bytes; done += piece_bytes) {
    const size_t size = std::min(piece_bytes, bytes - done);
    device_.download(staging_.get(), from + done, size);
    event_->record();
    waiter_.wait_until("the GPU's results, to compare them with the CPU's", [this] { return event_->query(); });
    std::memcpy(to + done, staging_.get(), size);
  }
}

}  // namespace hpctrain::check
