#include "runtime/train/validator.hpp"

#include <cmath>

namespace hpctrain::train {
namespace {

Memory room_for(const models::Region& region, models::Device& device) {
  return region.bytes > 0 ? device.allocate_host(region.bytes) : nullptr;
}

std::span<const double> counts_in(const Memory& copy, const models::Region& region) {
  return {reinterpret_cast<const double*>(copy.get()), region.bytes / sizeof(double)};
}

}  // namespace

double mean_iou(std::span<const double> counts) {
  const size_t classes = counts.size() / 3;
  double sum = 0;
  double occurring = 0;
  for (size_t index = 0; index < classes; ++index) {
    const double both = counts[index];
    const double either = counts[classes + index] + counts[2 * classes + index] - both;
    sum += mean_of(both, either);
    occurring += either > 0 ? 1 : 0;
  }
  return mean_of(sum, occurring);
}

Validator::Validator(const data::Dataset& dataset, const BatchPartition& rounds, int64_t capacity,
                     const LossOptions& loss, models::Engine& engine, models::Device& device, models::Feeder& feeder,
                     Waiter& waiter)
    : rounds_(rounds),
      score_name_(loss.score_name()),
      engine_(engine),
      device_(device),
      class_counts_(room_for(engine.plan().state.class_counts, device)),
      confusion_(room_for(engine.plan().state.confusion, device)),
      batches_(dataset, {config::Shuffle::none, 0, capacity}, rounds.passes(capacity, 0, INT64_MAX), device, feeder,
               waiter) {}

Outcome Validator::run_round(Stepper& stepper, const models::Votes& votes) {
  const models::StateLayout& state = engine_.plan().state;
  std::vector<Stepper::Total> totals;
  if (class_counts_) totals.push_back({state.class_counts, class_counts_.get()});
  if (confusion_) totals.push_back({state.confusion, confusion_.get()});

  const int64_t round = rounds_run_++ % rounds_.steps_per_epoch();
  if (round == 0) {
    sum_ = {};
    for (const Stepper::Total& total : totals)
      device_.fill_with_zeros(engine_.address(total.region), total.region.bytes);
  }
  if (!is_complete()) totals.clear();
  stepper.launch_validation(batches_, rounds_.local_batch(round).count, votes, totals);
  const Outcome outcome = stepper.collect();
  const models::StepStatistics& step_statistics = outcome.step_statistics;
  sum_ = {sum_.loss + step_statistics.loss, sum_.divisor + step_statistics.divisor, sum_.score + step_statistics.score,
          sum_.scored + step_statistics.scored};
  return outcome;
}

Error nothing_to_validate() {
  return {ExitCode::bad_data, "every label of the validation data is ignored, so it has no metrics",
          "Check the validation targets, train.ignore_index and train.class_weights."};
}

output::ValidationScores Validator::scores() const {
  output::ValidationScores scores{rounds_.samples, mean_of(sum_.loss, sum_.divisor), score_name_,
                                  mean_of(sum_.score, sum_.scored), std::nullopt};
  if (class_counts_) scores.iou = mean_iou(counts_in(class_counts_, engine_.plan().state.class_counts));
  return scores;
}

std::vector<std::vector<int64_t>> Validator::confusion() const {
  const std::span<const double> counts = counts_in(confusion_, engine_.plan().state.confusion);
  std::vector<std::vector<int64_t>> rows(std::llround(std::sqrt(counts.size())));
  for (size_t index = 0; index < counts.size(); ++index)
    rows[index / rows.size()].push_back(std::llround(counts[index]));
  return rows;
}

}  // namespace hpctrain::train
