#include "runtime/validation/validator.hpp"

#include <fmt/core.h>

#include "runtime/validation/host_validator.hpp"
#include "runtime/validation/sample_validator.hpp"

namespace hpctrain::validation {
namespace {

std::vector<output::ChannelError> errors_by_channel(const output::ValidationScores& scores,
                                                    const std::vector<config::Variable>& variables) {
  std::vector<output::ChannelError> errors;
  for (const config::Variable& variable : variables) {
    for (const std::string& label : variable.labels)
      errors.push_back({variable.name + (label.empty() ? "" : " " + label), variable.units});
  }
  errors.resize(scores.model.rmse_by_channel.size());
  for (size_t channel = 0; channel < errors.size(); ++channel) {
    if (errors[channel].name.empty()) errors[channel].name = fmt::format("channel {}", channel);
    errors[channel].rmse = scores.model.rmse_by_channel[channel];
    errors[channel].baseline = scores.baseline.rmse_by_channel[channel];
  }
  return errors;
}

}  // namespace

Validator::Validator(const data::Dataset& dataset, const outputs::ReadyModel& model, RankGroup& ranks)
    : dataset_(dataset), model_(model), ranks_(ranks) {}

bool Validator::has_slices() const {
  const Shape output = model_.task.graph.output_shape();
  return output.positions() > 1 && output.extent == dataset_.item_format().shape.extent &&
         !model_.task.loss.soft_labels;
}

void Validator::complete(const Totals& totals, output::ValidationScores scores) {
  counted_any_ = totals.counted_any();
  confusion_ = totals.confusion_matrix();
  scores_ = std::move(scores);
  slices_ = recorder_.gather(ranks_);
  slices_.errors = errors_by_channel(scores_, dataset_.axes().variables);
  const std::vector<int64_t>& continued = dataset_.axes().continued;
  for (size_t channel = 0; channel < std::min(continued.size(), slices_.errors.size()); ++channel)
    slices_.errors[channel].is_persistence = continued[channel] >= 0;
  slices_.rmse_by_step = scores_.model.rmse_by_step;
  slices_.baseline_by_step = scores_.baseline.rmse_by_step;
  is_complete_ = true;
}

std::unique_ptr<Validator> make_validator(const data::Dataset& dataset, const outputs::ReadyModel& model,
                                          WithSlices with_slices, cluster::MpiGroup& ranks) {
  if (model.task.scores_on_device()) return std::make_unique<SampleValidator>(dataset, model, with_slices, ranks);
  return std::make_unique<HostValidator>(dataset, model, with_slices, ranks);
}

std::vector<int64_t> pass_sizes(const models::Task& task, const data::Dataset& dataset, int64_t capacity,
                                const RankGroup& ranks) {
  if (!task.scores_on_device()) return {capacity};
  return train::partition_validation(dataset.size(), capacity, ranks.rank(), ranks.size()).pass_sizes(capacity);
}

Error nothing_to_validate() {
  return {ExitCode::bad_data,
          "every label of the validation data is ignored, missing or of weight 0, so it has no metrics",
          "Check the validation targets, train.ignore_index, train.class_weights and data.weight."};
}

}  // namespace hpctrain::validation
