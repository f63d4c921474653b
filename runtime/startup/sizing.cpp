#include "runtime/startup/sizing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "core/error.hpp"
#include "core/text.hpp"
#include "models/passes/pipeline.hpp"
#include "runtime/cluster/mpi_group.hpp"
#include "runtime/startup/smaller_patch.hpp"
#include "runtime/validation/validator.hpp"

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

  /// Nothing if the micro-batch that is set does not fit, or under `auto` not even one sample.
  std::optional<SizedPlan> fit_as_asked() {
    if (const std::optional<int64_t> fixed = settings_.micro_batch)
      return fit(partition(*fixed).least_capacity(), whole_batch(), [&](int64_t /*limit*/) { return *fixed; });
    const int64_t even_split = ceil_div(settings_.batch, ranks_.size());
    return fit(1, whole_batch(),
               [&](int64_t limit) { return limit < std::min(even_split, whole_batch()) ? limit : even_split; });
  }

  /// Explains why `fit_as_asked` has failed.
  Error shortage() {
    const int64_t asked = std::min(settings_.micro_batch.value_or(1), whole_batch());
    const int64_t part = partition(asked).least_capacity();
    const std::string problem = budget_.shortage(
        need_, fmt::format("{}a micro-batch of {}", part < asked ? counted(part, "sample") + " of " : "", asked));
    const auto other = fit(1, part - 1, [&](int64_t limit) { return largest_micro_batch(limit); });
    if (!other)
      return Error(ExitCode::unavailable, problem,
                   "Use a smaller model or input, train.precision = bf16, or a device with more memory.");
    return Error(
        ExitCode::unavailable, problem,
        fmt::format("The largest that fits is train.micro_batch = {}; {}.", other->workload.training.micro_batch,
                    task_.graph.has_batch_norm()
                        ? "batch norm then works within those. To keep the result, start enough ranks for "
                          "each to take a smaller part of a micro-batch"
                        : "auto always chooses one that does"));
  }

 private:
  int64_t whole_batch() const { return std::min(settings_.batch, data_.train.epoch_size()); }

  train::BatchPartition partition(int64_t micro_batch) const {
    return {data_.train.epoch_size(), settings_.batch, micro_batch, settings_.drop_last, ranks_.rank(), ranks_.size()};
  }

  // A larger micro-batch may be shared by more ranks, and so need less. But none needs less than an even split.
  int64_t largest_micro_batch(int64_t limit) const {
    int64_t size = limit < ceil_div(whole_batch(), ranks_.size()) ? limit : whole_batch();
    while (partition(size).least_capacity() > limit) --size;
    return size;
  }

  /// Finds a plan with room for from `least` to `most` samples a pass. `micro_batch_for` a limit must keep within it.
  /// The operators' workspace is known only once they are made, so a plan that turns out too large is made again.
  std::optional<SizedPlan> fit(int64_t least, int64_t most, const std::function<int64_t(int64_t)>& micro_batch_for) {
    if (most < least) return std::nullopt;
    need_ = bytes_without_workspace(least);
    int64_t limit =
        largest_count(most, [&](int64_t count) { return bytes_without_workspace(count) <= budget_.bytes(); });
    while (limit >= least) {
      const Workload workload = lay_out(micro_batch_for(limit), limit);
      models::CompiledPlan compiled(task_, pass_sizes(workload), settings_.deterministic, device_);
      need_ =
          std::ranges::max(cluster::gather_values(ranks_, compiled.device_bytes() + feeder_bytes(workload.capacity)));
      if (need_ <= budget_.bytes()) return SizedPlan{workload, std::move(compiled)};
      const int64_t scaled = budget_.scale_down(workload.capacity, need_, compiled.plan.state.bytes);
      limit = std::min(workload.capacity - 1, std::max(scaled, least));
    }
    return std::nullopt;
  }

  Workload lay_out(int64_t micro_batch, int64_t limit) const {
    Workload workload{partition(micro_batch)};
    const bool is_shared = workload.training.local_batch(0).share.has_value();
    workload.capacity = is_shared ? workload.training.least_capacity() : whole_micro_batches(micro_batch, limit);
    return workload;
  }

  // Passes hold as many micro-batches as `limit` and the device's liking allow, and are of near-equal size.
  int64_t whole_micro_batches(int64_t micro_batch, int64_t limit) const {
    const int64_t share = ceil_div(ceil_div(whole_batch(), micro_batch), ranks_.size());
    int64_t per_pass = std::clamp<int64_t>(limit / micro_batch, 1, share);
    if (const auto liked = device_.preferred_pass_bytes()) {
      // Each pass goes through all the weights, so a large model gains from longer passes.
      const auto small_enough = [&](int64_t count) {
        return models::arena_bytes_for(plan_, micro_batch, count * micro_batch) <= *liked + plan_.state.bytes;
      };
      per_pass = std::max<int64_t>(1, largest_count(per_pass, small_enough));
    }
    return std::min(whole_batch(), ceil_div(share, ceil_div(share, per_pass)) * micro_batch);
  }

  models::PassSizes pass_sizes(const Workload& workload) const {
    models::PassSizes sizes{workload.training.micro_batch, workload.training.pass_sizes(workload.capacity), {}};
    sizes.shared_parts = workload.training.most_parts();
    if (data_.validation) sizes.inference = validation::pass_sizes(task_, *data_.validation, workload.capacity, ranks_);
    return sizes;
  }

  size_t feeder_bytes(int64_t count) const { return models::Feeder::slots * task_.batch_bytes(count); }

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

SizedPlan size_plan(models::Task& task, const config::Settings& settings, const Data& data, models::Device& device,
                    const MemoryBudget& budget, RankGroup& ranks) {
  const auto sizer_of = [&](const models::Task& tried) {
    return Sizer(tried, settings.train, data, device, budget, ranks);
  };
  if (!settings.train.recompute) {
    if (auto sized = sizer_of(task).fit_as_asked()) return std::move(*sized);
  }
  // From here `auto` returns only a plan that recomputation has made fit, so it is never on where it saves nothing.
  task.recomputes = settings.train.recompute.value_or(true);
  Sizer sizer = sizer_of(task);
  if (auto sized = sizer.fit_as_asked()) return std::move(*sized);
  throw with_patch_that_fits(sizer.shortage(), task, settings.model,
                             [&](const models::Task& smaller) { return sizer_of(smaller).fit_as_asked().has_value(); });
}

}  // namespace hpctrain::startup
