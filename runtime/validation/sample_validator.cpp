#include "runtime/validation/sample_validator.hpp"

#include <algorithm>
#include <numeric>

#include "models/backends/common/loss.hpp"

namespace hpctrain::validation {
namespace {

Memory room_for(const models::Region& region, models::Device& device) {
  return region.bytes > 0 ? device.allocate_host(region.bytes) : nullptr;
}

void copy_counts(const Memory& from, std::vector<double>& to) {
  std::copy_n(reinterpret_cast<const double*>(from.get()), to.size(), to.begin());
}

}  // namespace

SampleValidator::SampleValidator(const data::Dataset& dataset, const outputs::ReadyModel& model, WithSlices with_slices,
                                 cluster::MpiGroup& ranks)
    : Validator(dataset, model, ranks),
      waiter_(ranks.monitor()),
      rounds_(train::partition_validation(dataset.size(), model.capacity, ranks.rank(), ranks.size())),
      baseline_(model.task.loss, model.task.graph.output_shape()),
      class_counts_(room_for(model.engine.plan().state.class_counts, model.device)),
      confusion_(room_for(model.engine.plan().state.confusion, model.device)),
      batches_(dataset, {config::Shuffle::none, 0, model.capacity}, rounds_.passes(model.capacity, 0, INT64_MAX),
               model.device, model.feeder, ranks.monitor()) {
  const Shape output = model.task.graph.output_shape();
  batches_.watch([this, output](const data::Batch& batch) {
    ScoredBlock block{{model_.task.loss, output, {}}, 0, batch.request.count * output.positions()};
    block.arrays.targets = batch.on_host().field<int32_t>(field::target);
    baseline_.add(block);
  });
  if (with_slices == WithSlices::yes && has_slices()) prepare_slices();
}

void SampleValidator::prepare_slices() {
  const train::BatchPartition last_rank =
      train::partition_validation(dataset_.size(), model_.capacity, ranks_.size() - 1, ranks_.size());
  const int64_t in_pass = (last_rank.local_batch(rounds_.steps_per_epoch() - 1).count - 1) % model_.capacity + 1;
  last_pass_.first = dataset_.size() - in_pass;
  last_pass_.end = last_pass_.first + std::min(in_pass, SliceRecorder::most_samples);
  std::vector<int64_t> samples(last_pass_.end - last_pass_.first);
  std::iota(samples.begin(), samples.end(), last_pass_.first);
  recorder_ = SliceRecorder(dataset_, samples, model_.task.graph.output_shape(), model_.task.loss, ranks_);
  if (ranks_.rank() + 1 == ranks_.size()) last_output_.emplace(model_, std::ssize(samples));
}

train::Outcome SampleValidator::run_round(train::Stepper& stepper, const models::Votes& votes) {
  const models::StateLayout& state = model_.engine.plan().state;
  std::vector<train::Stepper::Total> counts;
  if (class_counts_) counts.push_back({state.class_counts, class_counts_.get()});
  if (confusion_) counts.push_back({state.confusion, confusion_.get()});

  const int64_t round = rounds_run_++ % rounds_.steps_per_epoch();
  if (round == 0) {
    totals_ = Totals::zeros(model_.task.loss, model_.task.graph.output_shape(), 1);
    is_complete_ = false;
    for (const train::Stepper::Total& total : counts)
      model_.device.fill_with_zeros(model_.engine.address(total.region), total.region.bytes);
  }
  const bool is_last = round + 1 == rounds_.steps_per_epoch();
  if (!is_last) counts.clear();
  stepper.launch_validation(batches_, rounds_.local_batch(round).count, votes, counts);
  const train::Outcome outcome = stepper.collect();
  for (size_t term = 0; term < model_.task.loss.terms(); ++term) {
    const models::StepStatistics& share = outcome.terms[term];
    models::add_loss_sums(totals_.terms[term], {share.loss, share.divisor, share.score, share.scored});
  }
  if (!is_last || outcome.step_statistics.failed > 0) return outcome;
  copy_counts(class_counts_, totals_.class_counts);
  copy_counts(confusion_, totals_.confusion);
  record_slices();
  baseline_.end_reading(ranks_);
  complete(totals_, {dataset_.size(), totals_.scores(model_.task.loss, {}), baseline_.scores()});
  return outcome;
}

void SampleValidator::record_slices() {
  if (!last_output_) return;
  const Shape output = model_.task.graph.output_shape();
  last_output_->start(last_pass_.end - last_pass_.first);
  std::span<const float> values = last_output_->wait_for_values(waiter_);
  for (int64_t sample = last_pass_.first; sample < last_pass_.end; ++sample, values = values.subspan(output.elements()))
    recorder_.add(sample, whole_roi(output.extent), values);
}

}  // namespace hpctrain::validation
