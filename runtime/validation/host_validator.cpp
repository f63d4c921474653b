#include "runtime/validation/host_validator.hpp"

#include <algorithm>

namespace hpctrain::validation {

HostValidator::HostValidator(const data::Dataset& dataset, const outputs::ReadyModel& model, WithSlices with_slices,
                             cluster::MpiGroup& ranks)
    : Validator(dataset, model, ranks),
      inference_(outputs::make_inference(dataset, model)),
      pool_(dataset.most_threads(), model.device) {
  for (size_t head = 0; head <= model.task.heads.size(); ++head) heads_.emplace_back(model.task, head, dataset, pool_);
  inference_->take_share({{0, inference_->units()}}, ranks, ranks.monitor());
  most_passes_ = std::ranges::max(cluster::gather_values(ranks, inference_->passes()));
  if (std::ranges::any_of(heads_, &HeadScorer::awaits_mean))
    most_readings_ = std::ranges::max(cluster::gather_values(ranks, inference_->readings()));
  const Shape output = model.task.graph.output_shape();
  if (with_slices == WithSlices::no || !has_slices()) return;
  std::vector<int64_t> samples(std::min(dataset.size(), SliceRecorder::most_samples));
  for (int64_t place = 0; place < std::ssize(samples); ++place)
    samples[place] = place * dataset.size() / std::ssize(samples);
  recorder_ = SliceRecorder(dataset, samples, output, model.task.loss, ranks);
}

void HostValidator::take(const outputs::OutputBlock& block) {
  for (HeadScorer& head : heads_) head.add(block);
  const int64_t each = block.shape_of(model_.task.graph.output_shape()).elements();
  for (int64_t place = 0; !block.outputs.empty() && place < block.fields.count; ++place) {
    recorder_.add(block.first_sample + place, block.region.value_or(whole_roi(dataset_.item_format().shape.extent)),
                  {block.outputs.front() + place * each, static_cast<size_t>(each)});
  }
}

train::Outcome HostValidator::run_round(train::Stepper& stepper, const models::Votes& votes) {
  constexpr int64_t passes_a_round = 8;
  const cluster::Clock::time_point began = cluster::Clock::now();
  is_complete_ = false;
  const bool only_reads = std::ranges::any_of(heads_, &HeadScorer::awaits_mean);
  const int64_t most = only_reads ? most_readings_ : most_passes_, end = std::min(passes_run_ + passes_a_round, most);
  try {
    for (; passes_run_ < std::min(end, only_reads ? inference_->readings() : inference_->passes()); ++passes_run_) {
      only_reads ? inference_->read_fields(*this) : inference_->run_pass(*this);
      ranks_.note_progress();
    }
  } catch (const Error& fault) {
    if (fault.code() != ExitCode::bad_data) throw;
    stepper.fail(std::current_exception());
  }
  passes_run_ = end % most;
  stepper.launch_votes(votes);
  train::Outcome outcome = stepper.collect();
  outcome.time = {.compute = cluster::time_since(began)};
  if (end < most || outcome.step_statistics.failed > 0) return outcome;
  for (HeadScorer& head : heads_) head.end_reading(ranks_);
  if (!only_reads) finish_validation();
  return outcome;
}

void HostValidator::finish_validation() {
  output::ValidationScores scores{dataset_.size()};
  for (HeadScorer& head : heads_) scores.heads.push_back(head.finish(ranks_));
  scores.model = std::move(scores.heads.front().model);
  scores.baseline = std::move(scores.heads.front().baseline);
  scores.heads.erase(scores.heads.begin());
  for (const output::HeadScores& head : scores.heads)
    scores.model.metrics.front().second += head.model.find("loss").value();
  // The loss is then that of all heads, which one's baseline cannot stand beside.
  if (!scores.heads.empty())
    std::erase_if(scores.baseline.metrics, [](const auto& metric) { return metric.first == "loss"; });
  complete(heads_.front().totals(), std::move(scores));
}

}  // namespace hpctrain::validation
