#include "runtime/train/validator.hpp"

#include <cmath>
#include <span>

#include "runtime/train/overlap_metrics.hpp"

namespace hpctrain::train {
namespace {

Memory room_for(const models::Region& region, models::Device& device) {
  return region.bytes > 0 ? device.allocate_host(region.bytes) : nullptr;
}

std::span<const double> counts_in(const Memory& copy, const models::Region& region) {
  return {reinterpret_cast<const double*>(copy.get()), region.bytes / sizeof(double)};
}

}  // namespace

Validator::Validator(const data::Dataset& dataset, const BatchPartition& rounds, int64_t capacity,
                     const models::Task& task, models::Engine& engine, models::Device& device, models::Feeder& feeder,
                     cluster::MpiGroup& ranks)
    : rounds_(rounds),
      loss_(task.loss),
      engine_(engine),
      device_(device),
      ranks_(ranks),
      class_counts_(room_for(engine.plan().state.class_counts, device)),
      confusion_(room_for(engine.plan().state.confusion, device)),
      baseline_(task.loss, task.graph.output_shape()),
      batches_(dataset, {config::Shuffle::none, 0, capacity}, rounds.passes(capacity, 0, INT64_MAX), device, feeder,
               ranks.monitor()) {
  batches_.watch([this](const data::Batch& batch) { baseline_.add(batch); });
}

Outcome Validator::run_round(Stepper& stepper, const models::Votes& votes) {
  const models::StateLayout& state = engine_.plan().state;
  std::vector<Stepper::Total> totals;
  if (class_counts_) totals.push_back({state.class_counts, class_counts_.get()});
  if (confusion_) totals.push_back({state.confusion, confusion_.get()});

  const int64_t round = rounds_run_++ % rounds_.steps_per_epoch();
  if (round == 0) {
    sums_ = {};
    for (const Stepper::Total& total : totals)
      device_.fill_with_zeros(engine_.address(total.region), total.region.bytes);
  }
  const Round kind = baseline_.awaits_mean() ? Round::only_read : Round::infer;
  const bool is_last = round + 1 == rounds_.steps_per_epoch();
  is_complete_ = is_last && kind == Round::infer;
  if (!is_complete_) totals.clear();
  stepper.launch_validation(batches_, rounds_.local_batch(round).count, votes, totals, kind);
  const Outcome outcome = stepper.collect();
  for (size_t term = 0; term < loss_.terms(); ++term) {
    const models::StepStatistics& share = outcome.terms[term];
    models::StepStatistics& sum = sums_[term];
    sum = {sum.loss + share.loss, sum.divisor + share.divisor, sum.score + share.score, sum.scored + share.scored};
  }
  if (is_last && outcome.step_statistics.failed == 0) baseline_.end_reading(ranks_);
  return outcome;
}

Error nothing_to_validate() {
  return {ExitCode::bad_data, "every label of the validation data is ignored, so it has no metrics",
          "Check the validation targets, train.ignore_index and train.class_weights."};
}

output::ValidationScores Validator::scores() const {
  output::Scores model;
  model.metrics = {{"loss", models::mean_loss(loss_, sums_)},
                   {loss_.score_name(), mean_of(sums_.front().score, sums_.front().scored)}};
  if (class_counts_) add_overlap_metrics(model, counts_in(class_counts_, engine_.plan().state.class_counts));
  return {rounds_.samples, model, baseline_.scores()};
}

std::vector<std::vector<int64_t>> Validator::confusion() const {
  const std::span<const double> counts = counts_in(confusion_, engine_.plan().state.confusion);
  std::vector<std::vector<int64_t>> rows(std::llround(std::sqrt(counts.size())));
  for (size_t index = 0; index < counts.size(); ++index)
    rows[index / rows.size()].push_back(std::llround(counts[index]));
  return rows;
}

}  // namespace hpctrain::train
