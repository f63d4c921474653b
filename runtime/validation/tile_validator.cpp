#include "runtime/validation/tile_validator.hpp"

#include <algorithm>

#include "io/data/shared_work.hpp"
#include "io/data/volumes/volumes.hpp"

namespace hpctrain::validation {

TileValidator::TileValidator(const data::Dataset& dataset, const outputs::ReadyModel& model, WithSlices with_slices,
                             cluster::MpiGroup& ranks)
    : Validator(dataset, model, ranks),
      inference_(outputs::make_inference(dataset, model)),
      loss_(model.task.loss, model.task.graph.output_shape().channels, dataset.reading_threads(), model.device) {
  inference_->take_share({{0, inference_->units()}}, ranks, ranks.monitor());
  most_passes_ = std::ranges::max(cluster::gather_values(ranks, inference_->passes()));
  if (baseline_.awaits_mean()) find_mean_target();
  if (with_slices == WithSlices::no) return;
  std::vector<int64_t> samples(std::min(dataset.size(), SliceRecorder::most_samples));
  for (int64_t place = 0; place < std::ssize(samples); ++place)
    samples[place] = place * dataset.size() / std::ssize(samples);
  recorder_ = SliceRecorder(dataset, samples, model.task.graph.output_shape(), model.task.loss, ranks);
}

void TileValidator::find_mean_target() {
  const std::vector<data::SamplePiece> pieces = dataset_.volumes()->target_pieces();
  data::share_checks(ranks_, std::ssize(pieces), [&](int64_t task) {
    baseline_.add(read_target(pieces[task].sample, pieces[task].roi), pieces[task].roi.size.volume());
  });
  baseline_.end_reading(ranks_);
}

const std::byte* TileValidator::read_target(int64_t sample, const Roi& roi) {
  target_.resize(roi.size.volume() * dataset_.volumes()->target_words());
  auto* const bytes = reinterpret_cast<std::byte*>(target_.data());
  dataset_.volumes()->read_target(sample, roi, bytes);
  return bytes;
}

void TileValidator::take(int64_t sample, const Roi& roi, std::span<const float> values) {
  const std::byte* target = read_target(sample, roi);
  baseline_.add(target, roi.size.volume());
  loss_.add(sample, values, target, totals_);
  recorder_.add(sample, roi, values);
}

train::Outcome TileValidator::run_round(train::Stepper& stepper, const models::Votes& votes) {
  constexpr int64_t passes_a_round = 8;
  const cluster::Clock::time_point began = cluster::Clock::now();
  if (passes_run_ == 0) begin();
  const int64_t end = std::min(passes_run_ + passes_a_round, most_passes_);
  try {
    for (; passes_run_ < std::min(end, inference_->passes()); ++passes_run_) {
      inference_->run_pass(*this);
      ranks_.note_progress();
    }
  } catch (const Error& fault) {
    if (fault.code() != ExitCode::bad_data) throw;
    stepper.fail(std::current_exception());
  }
  passes_run_ = end % most_passes_;
  stepper.launch_votes(votes);
  train::Outcome outcome = stepper.collect();
  outcome.time = {.compute = cluster::time_since(began)};
  if (end < most_passes_ || outcome.step_statistics.failed > 0) return outcome;
  loss_.finish(totals_, ranks_);
  complete();
  return outcome;
}

}  // namespace hpctrain::validation
