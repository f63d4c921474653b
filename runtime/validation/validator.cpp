#include "runtime/validation/validator.hpp"

#include <cmath>

#include "runtime/validation/overlap_metrics.hpp"
#include "runtime/validation/sample_validator.hpp"
#include "runtime/validation/tile_validator.hpp"

namespace hpctrain::validation {

Validator::Validator(const data::Dataset& dataset, const outputs::ReadyModel& model, RankGroup& ranks)
    : dataset_(dataset), model_(model), ranks_(ranks), baseline_(model.task.loss, model.task.graph.output_shape()) {}

void Validator::begin() {
  const models::StateLayout& state = model_.engine.plan().state;
  totals_ = {{},
             std::vector<double>(state.class_counts.bytes / sizeof(double)),
             std::vector<double>(state.confusion.bytes / sizeof(double))};
  is_complete_ = false;
}

void Validator::complete() {
  baseline_.end_reading(ranks_);
  slices_ = recorder_.gather(ranks_);
  is_complete_ = true;
}

output::ValidationScores Validator::scores() const {
  const LossOptions& loss = model_.task.loss;
  const models::StepStatistics& first = totals_.terms.front();
  output::Scores model;
  model.metrics = {{"loss", models::mean_loss(loss, totals_.terms)},
                   {loss.score_name(), train::mean_of(first.score, first.scored)}};
  if (!totals_.class_counts.empty()) add_overlap_metrics(model, totals_.class_counts);
  return {dataset_.size(), model, baseline_.scores()};
}

std::vector<std::vector<int64_t>> Validator::confusion() const {
  const std::vector<double>& counts = totals_.confusion;
  std::vector<std::vector<int64_t>> rows(std::llround(std::sqrt(counts.size())));
  for (size_t index = 0; index < counts.size(); ++index)
    rows[index / rows.size()].push_back(std::llround(counts[index]));
  return rows;
}

std::unique_ptr<Validator> make_validator(const data::Dataset& dataset, const outputs::ReadyModel& model,
                                          WithSlices with_slices, cluster::MpiGroup& ranks) {
  if (dataset.volumes()) return std::make_unique<TileValidator>(dataset, model, with_slices, ranks);
  return std::make_unique<SampleValidator>(dataset, model, with_slices, ranks);
}

std::vector<int64_t> pass_sizes(const data::Dataset& dataset, int64_t capacity, const RankGroup& ranks) {
  if (dataset.volumes()) return {capacity};
  return train::partition_validation(dataset.size(), capacity, ranks.rank(), ranks.size()).pass_sizes(capacity);
}

Error nothing_to_validate() {
  return {ExitCode::bad_data, "every label of the validation data is ignored, so it has no metrics",
          "Check the validation targets, train.ignore_index and train.class_weights."};
}

}  // namespace hpctrain::validation
