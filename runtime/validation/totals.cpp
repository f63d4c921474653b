#include "runtime/validation/totals.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "models/backends/common/loss.hpp"
#include "models/plan/state_layout.hpp"
#include "runtime/validation/overlap_metrics.hpp"

namespace hpctrain::validation {
namespace {

void add_each(std::vector<double>& totals, const std::vector<double>& more) {
  std::ranges::transform(totals, more, totals.begin(), std::plus());
}

struct MeanSquare {
  double squares = 0, weights = 0;

  /// Negative weights can make the mean negative, which has no root and must not pass for a perfect score.
  double root() const {
    return weights > 0 && squares >= 0 ? std::sqrt(squares / weights) : std::numeric_limits<double>::quiet_NaN();
  }
};

void add_rmse(const Totals& totals, const std::vector<double>& deviations, output::Scores& scores) {
  const size_t channels = totals.squares.size() / totals.steps;
  MeanSquare all;
  std::vector<MeanSquare> by_channel(channels), by_step(totals.steps);
  for (size_t place = 0; place < totals.squares.size(); ++place) {
    const double unit = deviations.empty() ? 1 : deviations.at(deviations.size() > 1 ? place % channels : 0);
    for (MeanSquare* sum : {&all, &by_channel[place % channels], &by_step[place / channels]})
      *sum = {sum->squares + totals.squares[place] * unit * unit, sum->weights + totals.weights[place]};
  }
  scores.metrics.emplace_back("rmse", all.root());
  for (const MeanSquare& one : by_channel) scores.rmse_by_channel.push_back(one.root());
  for (size_t step = 0; by_step.size() > 1 && step < by_step.size(); ++step)
    scores.rmse_by_step.push_back(by_step[step].root());
}

}  // namespace

Totals Totals::zeros(const LossOptions& loss, const Shape& output, int64_t steps) {
  const int64_t channels = output.channels;
  Totals totals{steps, std::vector<models::StepStatistics>(steps * loss.terms())};
  if (loss.has_classes() && output.positions() > 1) totals.class_counts.resize(3 * channels);
  if (loss.has_classes() && channels <= models::max_confusion_classes) totals.confusion.resize(channels * channels);
  if (!loss.takes_logits()) totals.squares = totals.weights = std::vector<double>(steps * channels);
  return totals;
}

void Totals::add(const Totals& more) {
  for (size_t term = 0; term < terms.size(); ++term) {
    const models::StepStatistics& share = more.terms[term];
    models::add_loss_sums(terms[term], {share.loss, share.divisor, share.score, share.scored});
  }
  add_each(class_counts, more.class_counts);
  add_each(confusion, more.confusion);
  add_each(squares, more.squares);
  add_each(weights, more.weights);
}

bool Totals::counted_any() const {
  return std::ranges::any_of(terms,
                             [](const models::StepStatistics& term) { return term.divisor > 0 && term.scored > 0; });
}

output::Scores Totals::scores(const LossOptions& loss, const std::vector<double>& deviations) const {
  double mean = 0, score = 0, scored = 0;
  for (size_t place = 0; place < terms.size(); ++place) {
    const models::StepStatistics& term = terms[place];
    if (term.divisor > 0) mean += loss.term(place % loss.terms()).factor * (term.loss / term.divisor);
    if (place % loss.terms() > 0) continue;
    score += term.score;
    scored += term.scored;
  }
  output::Scores all;
  all.metrics = {{"loss", mean / static_cast<double>(steps)}, {loss.score_name(), scored > 0 ? score / scored : 0}};
  if (!class_counts.empty()) add_overlap_metrics(all, class_counts);
  if (!squares.empty()) add_rmse(*this, deviations, all);
  return all;
}

std::vector<std::vector<int64_t>> Totals::confusion_matrix() const {
  std::vector<std::vector<int64_t>> rows(std::llround(std::sqrt(confusion.size())));
  for (size_t index = 0; index < confusion.size(); ++index)
    rows[index / rows.size()].push_back(std::llround(confusion[index]));
  return rows;
}

}  // namespace hpctrain::validation
