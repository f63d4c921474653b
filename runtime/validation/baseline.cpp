#include "runtime/validation/baseline.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/message.hpp"
#include "models/backends/common/loss.hpp"
#include "runtime/validation/overlap_metrics.hpp"

namespace hpctrain::validation {

Baseline::Baseline(LossOptions loss, const Shape& output)
    : loss_(std::move(loss)), output_(output), sums_(output.channels) {}

void Baseline::add(const std::byte* targets, int64_t positions) {
  if (scores_) return;
  if (loss_.target_kind() == TargetKind::labels)
    return add_labels({reinterpret_cast<const int32_t*>(targets), static_cast<size_t>(positions)});
  const std::span<const float> values(reinterpret_cast<const float*>(targets), positions * output_.channels);
  positions_ += static_cast<double>(positions);
  if (means_.empty()) return add_values(values);
  add_errors(values);
}

// Neighbouring positions mostly share a label, so whole runs are counted.
void Baseline::add_labels(std::span<const int32_t> labels) {
  for (auto run = labels.begin(); run != labels.end();) {
    const int32_t label = *run;
    const auto end = std::find_if(run, labels.end(), [label](int32_t other) { return other != label; });
    if (label != ignored_label) {
      sums_[label] += static_cast<double>(end - run);
      positions_ += static_cast<double>(end - run);
    }
    run = end;
  }
}

void Baseline::add_values(std::span<const float> values) {
  const bool counts_sides = loss_.kind == LossKind::bce;
  for (auto value = values.begin(); value != values.end();) {
    for (double& sum : sums_) {
      sum += counts_sides ? static_cast<float>(*value > 0.5F) : *value;
      ++value;
    }
  }
}

void Baseline::add_errors(std::span<const float> values) {
  for (size_t term = 0; term < loss_.terms(); ++term) {
    double loss = 0;
    double distance = 0;
    models::visit_value_loss(loss_.term(term).kind, [&]<typename Formula>(Formula) {
      for (auto value = values.begin(); value != values.end();) {
        for (const float mean : means_) {
          const models::ElementLoss element = Formula::of(mean, *value++);
          loss += element.loss;
          distance += element.score;
        }
      }
    });
    sums_[0] += loss_.term(term).factor * loss;
    if (term == 0) sums_[1] += distance;
  }
}

void Baseline::end_reading(RankGroup& ranks) {
  if (scores_) return;
  MessageWriter mine;
  mine(sums_, std::exchange(positions_, 0));
  std::ranges::fill(sums_, 0);
  for (const std::string& bytes : ranks.all_gather(mine.bytes())) {
    std::vector<double> sums;
    double positions = 0;
    MessageReader{bytes}(sums, positions);
    std::ranges::transform(sums_, sums, sums_.begin(), std::plus());
    positions_ += positions;
  }
  const double elements = positions_ * static_cast<double>(output_.channels);
  if (loss_.target_kind() == TargetKind::labels) {
    scores_ = score_commonest_class();
  } else if (loss_.kind == LossKind::bce) {
    double right = 0;
    for (const double above : sums_) right += std::max(above, positions_ - above);
    scores_.emplace().metrics = {{"accuracy", right / elements}};
  } else if (means_.empty()) {
    for (const double sum : sums_) means_.push_back(static_cast<float>(sum / positions_));
    sums_.assign(2, 0);
    positions_ = 0;
  } else {
    scores_.emplace().metrics = {{"loss", sums_[0] / elements}, {"mae", sums_[1] / elements}};
  }
}

output::Scores Baseline::score_commonest_class() const {
  const auto commonest = std::ranges::max_element(sums_) - sums_.begin();
  output::Scores scores;
  scores.metrics.emplace_back("accuracy", sums_[commonest] / std::max(positions_, 1.0));
  if (output_.positions() == 1) return scores;
  const int64_t classes = output_.channels;
  std::vector<double> counts(3 * classes);
  counts[commonest] = sums_[commonest];
  std::ranges::copy(sums_, counts.begin() + classes);
  counts[2 * classes + commonest] = positions_;
  add_overlap_metrics(scores, counts);
  return scores;
}

}  // namespace hpctrain::validation
