#include "runtime/startup/sizing.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "models/passes/pipeline.hpp"
#include "runtime/cluster/mpi_group.hpp"

namespace hpctrain::startup {
namespace {

// Every rank works from the same numbers, so all reach the same sizes.
class Sizer {
 public:
  Sizer(const models::Task& task, const config::TrainSettings& settings, const Data& data, models::Device& device,
        const MemoryBudget& budget, RankGroup& ranks)
      : task_(task),
        settings_(settings),
        data_(data),
        device_(device),
        ranks_(ranks),
        budget_(budget),
        plan_(models::make_plan(task, device.fusions(), 1, 1)) {}

  /// Nothing if that would take a smaller micro-batch, and so under batch norm another result.
  std::optional<SizedPlan> fit_as_asked() {
    const bool is_fixed = settings_.micro_batch || task_.graph.has_batch_norm();
    return fit(is_fixed ? std::optional(settings_.micro_batch.value_or(even_split())) : std::nullopt);
  }

  SizedPlan run() {
    if (auto sized = fit(settings_.micro_batch)) return std::move(*sized);
    const int64_t asked = std::min({settings_.micro_batch.value_or(1), settings_.batch, data_.train.size()});
    const std::string problem = budget_.shortage(need_, fmt::format("a micro-batch of {}", asked));
    const auto smaller = asked > 1 ? fit(std::nullopt, asked - 1) : std::nullopt;
    if (!smaller)
      throw Error(ExitCode::unavailable, problem,
                  "Use a smaller model or input, train.precision = bf16, or a device with more memory.");
    throw Error(ExitCode::unavailable, problem,
                fmt::format("The largest that fits is train.micro_batch = {}; auto always chooses one that does.",
                            smaller->workload.training.micro_batch));
  }

 private:
  int64_t even_split() const { return ceil_div(settings_.batch, ranks_.size()); }

  // The operators' workspace is known only once they are made, so a plan that turns out too large is made again.
  std::optional<SizedPlan> fit(std::optional<int64_t> fixed, int64_t most = 0) {
    const int64_t whole_batch = std::min(settings_.batch, data_.train.size());
    const int64_t wanted = fixed.value_or(most > 0 ? most : even_split());
    const int64_t least = fixed ? std::min(wanted, whole_batch) : 1;
    need_ = bytes_without_workspace(least);
    int64_t limit =
        largest_count(whole_batch, [&](int64_t count) { return bytes_without_workspace(count) <= budget_.bytes(); });
    while (limit >= least) {
      const Workload workload = lay_out(limit < std::min(wanted, whole_batch) ? limit : wanted, limit);
      models::CompiledPlan compiled(task_, pass_sizes(workload), settings_.deterministic, device_);
      need_ =
          std::ranges::max(cluster::gather_values(ranks_, compiled.device_bytes() + feeder_bytes(workload.capacity)));
      if (need_ <= budget_.bytes()) return SizedPlan{workload, std::move(compiled)};
      const int64_t scaled = budget_.scale_down(workload.capacity, need_, compiled.plan.state.bytes);
      limit = std::min(workload.capacity - 1, std::max(scaled, least));
    }
    return std::nullopt;
  }

  // Passes hold whole micro-batches, as many as `limit` and the device's liking allow, and are of near-equal size.
  Workload lay_out(int64_t micro_batch, int64_t limit) const {
    Workload workload{
        {data_.train.size(), settings_.batch, micro_batch, settings_.drop_last, ranks_.rank(), ranks_.size()}};
    const int64_t whole_batch = workload.training.batch_size(0);
    const int64_t share = ceil_div(ceil_div(whole_batch, micro_batch), ranks_.size());
    int64_t per_pass = std::clamp<int64_t>(limit / micro_batch, 1, share);
    if (const auto liked = device_.preferred_pass_bytes()) {
      const auto small_enough = [&](int64_t count) {
        return models::arena_bytes_for(plan_, micro_batch, count * micro_batch) <= *liked;
      };
      per_pass = std::max<int64_t>(1, largest_count(per_pass, small_enough));
    }
    workload.capacity = std::min(whole_batch, ceil_div(share, ceil_div(share, per_pass)) * micro_batch);
    if (data_.validation)
      workload.validation =
          train::partition_validation(data_.validation->size(), workload.capacity, ranks_.rank(), ranks_.size());
    return workload;
  }

  static models::PassSizes pass_sizes(const Workload& workload) {
    models::PassSizes sizes{workload.training.micro_batch, workload.training.pass_sizes(workload.capacity), {}};
    if (workload.validation) sizes.inference = workload.validation->pass_sizes(workload.capacity);
    return sizes;
  }

  size_t feeder_bytes(int64_t count) const { return models::Feeder::slots * data_.largest_batch_bytes(count); }

  size_t bytes_without_workspace(int64_t count) const {
    return plan_.state.bytes + models::arena_bytes_for(plan_, count, count) + feeder_bytes(count);
  }

  const models::Task& task_;
  const config::TrainSettings& settings_;
  const Data& data_;
  models::Device& device_;
  RankGroup& ranks_;
  const MemoryBudget& budget_;
  const models::Plan plan_;  // for its memory at any size
  size_t need_ = 0;          // of the last size tried
};

}  // namespace

SizedPlan size_plan(models::Task& task, const config::TrainSettings& settings, const Data& data, models::Device& device,
                    const MemoryBudget& budget, RankGroup& ranks) {
  if (!settings.recompute) {
    if (auto sized = Sizer(task, settings, data, device, budget, ranks).fit_as_asked()) return std::move(*sized);
  }
  task.recomputes = settings.recompute.value_or(true);
  return Sizer(task, settings, data, device, budget, ranks).run();
}

}  // namespace hpctrain::startup
