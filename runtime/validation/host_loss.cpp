#include "runtime/validation/host_loss.hpp"

#include <algorithm>
#include <numeric>

#include "core/message.hpp"

namespace hpctrain::validation {
namespace {

struct PlainAdder {
  static void add(double* total, double term) { *total += term; }
};

void add_each(std::vector<double>& totals, const std::vector<double>& more) {
  totals.resize(more.size());
  std::ranges::transform(totals, more, totals.begin(), std::plus());
}

double* data_or_null(std::vector<double>& values) { return values.empty() ? nullptr : values.data(); }

}  // namespace

HostLoss::HostLoss(const LossOptions& loss, const Shape& output, int64_t steps, data::WorkerPool& pool)
    : loss_(loss),
      channels_(output.channels),
      class_weights_(loss.channel_weights().begin(), loss.channel_weights().end()),
      pool_(pool),
      zeros_(Totals::zeros(loss, output, steps)),
      totals_(zeros_) {
  class_weights_.resize(channels_, class_weights_.empty() ? 1 : class_weights_.front());
}

size_t HostLoss::term_of(LossKind kind) const {
  return loss_.sum.empty() ? 0 : std::ranges::find(loss_.sum, kind, &LossTerm::kind) - loss_.sum.begin();
}

void HostLoss::add(ScoredBlock block) {
  if (!loss_.channel_weights().empty()) block.arrays.class_weights = class_weights_.data();
  const int64_t each = loss_.has(LossKind::dice) ? block.arrays.positions : block.positions;
  for (int64_t begin = 0; begin < block.positions; begin += each)
    add_range(block, begin, begin + each, block.first_sample + begin / each);
}

// The shares are added in order, so the threads change no bit.
void HostLoss::add_range(const ScoredBlock& block, int64_t begin, int64_t end, int64_t sample) {
  const int64_t step = ceil_div(1 << 16, channels_);
  std::vector<Share> shares(ceil_div(end - begin, step), {zeros_});
  pool_.run(std::ssize(shares), [&](int64_t task) {
    const int64_t first = begin + task * step, count = std::min(step, end - first);
    if (!loss_.has_classes() || !block.has_plain_labels())
      return add_weighted(block, first, first + count, shares[task].totals);
    add_labels(std::span(block.arrays.output + first * channels_, count * channels_), block.labels() + first,
               block.step, shares[task]);
  });
  for (const Share& share : shares) {
    totals_.add(share.totals);
    if (loss_.has(LossKind::dice)) add_each(dice_[sample * zeros_.steps + block.step], share.dice);
  }
}

void HostLoss::add_labels(std::span<const float> output, const int32_t* labels, int64_t step, Share& share) const {
  const models::CrossEntropy formula(loss_, channels_);
  const models::ClassCounts counts{data_or_null(share.totals.class_counts), data_or_null(share.totals.confusion),
                                   channels_};
  const int64_t positions = std::ssize(output) / channels_;
  // The exponentials are taken in a loop of their own, which vectorises.
  std::vector<float> shifted(output.size()), odds(output.size());
  std::vector<int32_t> predicted(positions);
  for (int64_t position = 0; position < positions; ++position) {
    const float* logits = &output[position * channels_];
    const float* largest = std::max_element(logits, logits + channels_);
    predicted[position] = static_cast<int32_t>(largest - logits);
    for (int64_t c = 0; c < channels_; ++c) shifted[position * channels_ + c] = logits[c] - *largest;
  }
  std::ranges::transform(shifted, odds.begin(), [](float value) { return models::exp_of_negative(value); });

  share.dice.resize(2 * channels_);
  models::LossSums entropy{}, hits{};
  for (int64_t position = 0; position < positions; ++position) {
    const int32_t label = labels[position];
    if (label == ignored_label) continue;
    const float* own_shifted = &shifted[position * channels_];
    const float* own_odds = &odds[position * channels_];
    const float total = std::accumulate(own_odds, own_odds + channels_, 0.0F);
    const float weighted =
        formula.smooths() ? std::inner_product(own_shifted, own_shifted + channels_, class_weights_.begin(), 0.0F) : 0;
    entropy.loss += formula.loss(class_weights_[label], own_shifted[label], total, weighted);
    entropy.divisor += class_weights_[label];
    hits.score += label == predicted[position] ? 1 : 0;
    hits.scored += 1;
    counts.count<PlainAdder>(label, predicted[position], 1);
    const float slice = 1 / total;
    share.dice[label] += own_odds[label] * slice;
    share.dice[channels_ + label] += 1;
    for (int64_t c = 0; c < channels_; ++c) share.dice[channels_ + c] += own_odds[c] * slice;
  }
  models::StepStatistics* terms = &share.totals.terms[step * loss_.terms()];
  models::add_loss_sums(terms[0], hits);
  if (loss_.has(LossKind::cross_entropy)) models::add_loss_sums(terms[term_of(LossKind::cross_entropy)], entropy);
}

void HostLoss::add_weighted(ScoredBlock block, int64_t begin, int64_t end, Totals& totals) const {
  for (size_t term = 0; term < loss_.terms(); ++term) {
    models::LossSums sums{};
    block.arrays.kind = loss_.term(term).kind;
    block.arrays.add_positions(begin, end, sums);
    models::add_loss_sums(totals.terms[block.step * loss_.terms() + term], sums);
  }
  const float* output = block.arrays.output;
  if (loss_.has_classes()) {
    const models::ClassCounts counts{data_or_null(totals.class_counts), data_or_null(totals.confusion), channels_};
    block.for_each_label(begin, end, [&](int64_t position, int32_t label, float /*weight*/) {
      const float* logits = output + position * channels_;
      counts.count<PlainAdder>(label, std::max_element(logits, logits + channels_) - logits, 1);
    });
  } else if (!loss_.takes_logits()) {
    block.for_each_value(begin, end, [&](int64_t index, int64_t channel, float weight) {
      const double error = static_cast<double>(output[index]) - block.values()[index];
      totals.squares[block.step * channels_ + channel] += weight * error * error;
      totals.weights[block.step * channels_ + channel] += std::fabs(weight);
    });
  }
}

Totals HostLoss::finish(RankGroup& ranks) {
  MessageWriter mine;
  mine(std::exchange(totals_, zeros_), dice_.size());
  for (const auto& [key, sums] : std::exchange(dice_, {})) mine(key, sums);
  Totals totals = zeros_;
  std::map<int64_t, DiceSums> dice;
  for (const std::string& bytes : ranks.all_gather(mine.bytes())) {
    MessageReader theirs(bytes);
    Totals part;
    theirs(part);
    totals.add(part);
    for (size_t left = theirs.count(); left > 0; --left) {
      int64_t key = 0;
      DiceSums sums;
      theirs(key, sums);
      add_each(dice[key], sums);
    }
  }
  for (const auto& [key, sums] : dice) {
    for (int64_t c = 0; c < channels_; ++c) {
      models::add_loss_sums(totals.terms[key % totals.steps * loss_.terms() + term_of(LossKind::dice)],
                            {.loss = models::DiceTerm::of(sums[c], sums[channels_ + c]).loss, .divisor = 1});
    }
  }
  return totals;
}

}  // namespace hpctrain::validation
