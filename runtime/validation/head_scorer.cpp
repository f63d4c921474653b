#include "runtime/validation/head_scorer.hpp"

#include "io/data/volumes/volumes.hpp"

namespace hpctrain::validation {
namespace {

double positions_in(const data::Dataset& dataset, const Shape& output) {
  if (!dataset.volumes()) return static_cast<double>(dataset.size()) * static_cast<double>(output.positions());
  double positions = 0;
  for (const data::VolumeRun& run : dataset.volumes()->runs())
    positions += static_cast<double>(run.count) * run.extent.volume();
  return positions;
}

}  // namespace

HeadScorer::HeadScorer(const models::Task& task, size_t head, const data::Dataset& dataset, data::WorkerPool& pool)
    : task_(task),
      head_(head),
      described_(task.all_heads()[head]),
      deviations_(dataset.target_deviations(described_.name)),
      loss_(described_.loss, task.graph.output_shape(head), task.steps, pool) {
  const LossOptions& loss = described_.loss;
  const Shape output = task.graph.output_shape(head);
  if (!loss.takes_logits()) {
    const bool persists = head == 0 && task.find_field(FieldRole::last_input) != nullptr &&
                          output.extent == dataset.item_format().shape.extent;
    trivial_.emplace(loss, output, task.steps, persists ? dataset.axes().continued : std::vector<int64_t>(),
                     persists ? task.feedback.fill : std::vector<float>(), pool);
    return;
  }
  commonest_.emplace(loss, output);
  const int64_t ranked = loss.kind == LossKind::bce ? output.channels : output.channels == 2 ? 1 : 0;
  if (ranked > 0) ranking_.emplace(ranked, positions_in(dataset, output) * static_cast<double>(ranked * task.steps));
}

void HeadScorer::add(const outputs::OutputBlock& block) {
  if (block.outputs.empty() && !awaits_mean()) return;
  const Shape shape = block.shape_of(task_.graph.output_shape(head_));
  const bool has_last = head_ == 0 && task_.find_field(FieldRole::last_input) != nullptr;
  for (int64_t step = 0; step < task_.steps; ++step) {
    const ExtraField* weights = task_.find_field(FieldRole::weight, "", step);
    ScoredBlock scored{{described_.loss, shape, weights ? block.shape_of(weights->shape) : Shape{}},
                       block.first_sample,
                       block.fields.count * shape.positions(),
                       step};
    scored.arrays.targets = block.fields.field<std::byte>(field_name(FieldRole::target, described_.name, step));
    if (weights) scored.arrays.weights = block.fields.field<float>(weights->name());
    if (trivial_)
      trivial_->add(scored, has_last ? block.fields.field<float>(field_name(FieldRole::last_input, "", 0)) : nullptr);
    if (block.outputs.empty()) continue;
    scored.arrays.output = block.outputs[step * task_.graph.outputs.size() + head_];
    loss_.add(scored);
    if (commonest_) commonest_->add(scored);
    if (ranking_) ranking_->add(scored);
  }
}

void HeadScorer::end_reading(RankGroup& ranks) {
  if (awaits_mean()) trivial_.value().end_reading(ranks);
}

output::HeadScores HeadScorer::finish(RankGroup& ranks) {
  totals_ = loss_.finish(ranks);
  output::HeadScores scores{described_.name, totals_.scores(described_.loss, deviations_)};
  if (trivial_) {
    trivial_->end_reading(ranks);
    scores.baseline = trivial_->totals().scores(described_.loss, deviations_);
  }
  if (commonest_) {
    commonest_->end_reading(ranks);
    scores.baseline = commonest_->scores();
  }
  if (ranking_) ranking_->finish(ranks, scores.model, scores.baseline);
  return scores;
}

}  // namespace hpctrain::validation
