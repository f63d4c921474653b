#include "runtime/validation/baseline.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "core/message.hpp"
#include "runtime/validation/overlap_metrics.hpp"

namespace hpctrain::validation {
namespace {

std::vector<double> sum_over_ranks(const std::vector<double>& own, RankGroup& ranks) {
  MessageWriter mine;
  mine(own);
  std::vector<double> sums(own.size()), theirs;
  for (const std::string& bytes : ranks.all_gather(mine.bytes())) {
    MessageReader{bytes}(theirs);
    std::ranges::transform(sums, theirs, sums.begin(), std::plus());
  }
  return sums;
}

}  // namespace

CommonestClass::CommonestClass(LossOptions loss, const Shape& output)
    : loss_(std::move(loss)), output_(output), sums_(2 * output.channels) {}

void CommonestClass::add(const ScoredBlock& block) {
  const int64_t channels = output_.channels;
  if (scores_) return;
  if (!loss_.has_classes()) {
    return block.for_each_value(0, block.positions, [&](int64_t index, int64_t channel, float weight) {
      sums_[(block.values()[index] > 0.5F ? channels : 0) + channel] += weight;
      weights_ += std::fabs(weight);
    });
  }
  if (block.has_plain_labels()) return add_labels({block.labels(), static_cast<size_t>(block.positions)});
  block.for_each_label(0, block.positions, [&](int64_t /*position*/, int32_t label, float weight) {
    sums_[label] += weight;
    sums_[channels + label] += 1;
    weights_ += std::fabs(weight);
  });
}

// Neighbouring positions mostly share a label, so whole runs are counted.
void CommonestClass::add_labels(std::span<const int32_t> labels) {
  for (auto run = labels.begin(); run != labels.end();) {
    const int32_t label = *run;
    const auto end = std::find_if(run, labels.end(), [label](int32_t other) { return other != label; });
    if (label != ignored_label) {
      for (double* sum : {&sums_[label], &sums_[output_.channels + label], &weights_})
        *sum += static_cast<double>(end - run);
    }
    run = end;
  }
}

void CommonestClass::end_reading(RankGroup& ranks) {
  if (scores_) return;
  sums_ = sum_over_ranks(sums_, ranks);
  weights_ = sum_over_ranks({weights_}, ranks).front();
  if (weights_ == 0) weights_ = 1;
  if (loss_.has_classes()) {
    scores_ = score_classes();
    return;
  }
  double right = 0;
  for (int64_t channel = 0; channel < output_.channels; ++channel)
    right += std::max(sums_[channel], sums_[output_.channels + channel]);
  scores_.emplace().metrics = {{"accuracy", right / weights_}};
}

output::Scores CommonestClass::score_classes() const {
  const int64_t classes = output_.channels;
  const auto labelled = sums_.begin() + classes;
  const auto commonest = std::max_element(sums_.begin(), labelled) - sums_.begin();
  output::Scores scores;
  scores.metrics.emplace_back("accuracy", sums_[commonest] / weights_);
  if (output_.positions() == 1) return scores;
  std::vector<double> counts(3 * classes);
  counts[commonest] = labelled[commonest];
  std::copy(labelled, sums_.end(), counts.begin() + classes);
  counts[2 * classes + commonest] = std::accumulate(labelled, sums_.end(), 0.0);
  add_overlap_metrics(scores, counts);
  return scores;
}

TrivialValues::TrivialValues(const LossOptions& loss, const Shape& output, int64_t steps,
                             std::vector<int64_t> continued, std::vector<float> fill, data::WorkerPool& pool)
    : loss_(loss, output, steps, pool),
      continued_(std::move(continued)),
      fill_(std::move(fill)),
      sums_(2 * output.channels) {
  continued_.resize(output.channels, -1);
  fill_.resize(output.channels);
  if (std::ranges::count(continued_, -1) == 0) means_.resize(output.channels);
}

void TrivialValues::add(ScoredBlock block, const float* last) {
  const int64_t channels = block.arrays.channels;
  if (totals_) return;
  if (awaits_mean()) {
    return block.for_each_value(0, block.positions, [&](int64_t index, int64_t channel, float weight) {
      sums_[channel] += static_cast<double>(weight) * block.values()[index];
      sums_[channels + channel] += weight;
    });
  }
  answers_.resize(block.positions * channels);
  for (int64_t index = 0; index < std::ssize(answers_);) {
    for (int64_t c = 0; c < channels; ++c, ++index)
      answers_[index] = continued_[c] < 0 ? means_[c] : std::isnan(last[index]) ? fill_[c] : last[index];
  }
  block.arrays.output = answers_.data();
  loss_.add(block);
}

void TrivialValues::end_reading(RankGroup& ranks) {
  if (totals_) return;
  if (!awaits_mean()) {
    totals_ = loss_.finish(ranks);
    answers_ = {};
    return;
  }
  const std::vector<double> sums = sum_over_ranks(sums_, ranks);
  for (size_t channel = 0, channels = sums.size() / 2; channel < channels; ++channel)
    means_.push_back(sums[channels + channel] == 0 ? 0 : static_cast<float>(sums[channel] / sums[channels + channel]));
}

}  // namespace hpctrain::validation
