#include "runtime/validation/host_loss.hpp"

#include <algorithm>
#include <numeric>

#include "core/message.hpp"
#include "models/backends/common/loss.hpp"

namespace hpctrain::validation {
namespace {

struct PlainAdder {
  static void add(double* total, double term) { *total += term; }
};

void add_each(std::vector<double>& totals, const std::vector<double>& more) {
  totals.resize(more.size());
  std::ranges::transform(totals, more, totals.begin(), std::plus());
}

void add_totals(Totals& totals, const Totals& more) {
  for (size_t term = 0; term < most_loss_terms; ++term) {
    const models::StepStatistics& share = more.terms[term];
    models::add_loss_sums(totals.terms[term], {share.loss, share.divisor, share.score, share.scored});
  }
  add_each(totals.class_counts, more.class_counts);
  add_each(totals.confusion, more.confusion);
}

Totals zeros_like(const Totals& totals) {
  return {{}, std::vector<double>(totals.class_counts.size()), std::vector<double>(totals.confusion.size())};
}

double* data_or_null(std::vector<double>& values) { return values.empty() ? nullptr : values.data(); }

}  // namespace

HostLoss::HostLoss(const LossOptions& loss, int64_t channels, int threads, ThreadStarter& starter)
    : loss_(loss),
      channels_(channels),
      class_weights_(loss.class_weights.begin(), loss.class_weights.end()),
      pool_(threads, starter) {
  class_weights_.resize(channels, 1);
}

size_t HostLoss::term_of(LossKind kind) const {
  return loss_.sum.empty() ? 0 : std::ranges::find(loss_.sum, kind, &LossTerm::kind) - loss_.sum.begin();
}

// The shares are added in order, so the threads change no bit.
void HostLoss::add(int64_t sample, std::span<const float> output, const std::byte* target, Totals& totals) {
  const int64_t positions = std::ssize(output) / channels_;
  const int64_t step = ceil_div(1 << 16, channels_);
  std::vector<Share> shares(ceil_div(positions, step), {zeros_like(totals)});
  pool_.run(std::ssize(shares), [&](int64_t task) {
    const int64_t first = task * step;
    const auto part = output.subspan(first * channels_, std::min(step, positions - first) * channels_);
    if (loss_.target_kind() == TargetKind::labels)
      return add_labels(part, reinterpret_cast<const int32_t*>(target) + first, shares[task]);
    add_values(part, reinterpret_cast<const float*>(target) + first * channels_, shares[task]);
  });
  for (const Share& share : shares) {
    add_totals(totals, share.totals);
    if (loss_.has(LossKind::dice)) add_each(dice_[sample], share.dice);
  }
}

void HostLoss::add_labels(std::span<const float> output, const int32_t* labels, Share& share) const {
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
  models::add_loss_sums(share.totals.terms.front(), hits);
  if (loss_.has(LossKind::cross_entropy))
    models::add_loss_sums(share.totals.terms[term_of(LossKind::cross_entropy)], entropy);
}

void HostLoss::add_values(std::span<const float> output, const float* targets, Share& share) const {
  const auto count = static_cast<double>(output.size());
  for (size_t term = 0; term < loss_.terms(); ++term) {
    models::LossSums sums{0, count, 0, count};
    models::visit_value_loss(loss_.term(term).kind, [&]<typename Formula>(Formula) {
      for (size_t index = 0; index < output.size(); ++index) {
        const models::ElementLoss element = Formula::of(output[index], targets[index]);
        sums.loss += element.loss;
        sums.score += element.score;
      }
    });
    models::add_loss_sums(share.totals.terms[term], sums);
  }
}

void HostLoss::finish(Totals& totals, RankGroup& ranks) {
  MessageWriter mine;
  mine(totals.terms, totals.class_counts, totals.confusion, dice_.size());
  for (const auto& [sample, sums] : std::exchange(dice_, {})) mine(sample, sums);
  totals = zeros_like(totals);
  std::map<int64_t, DiceSums> dice;
  for (const std::string& bytes : ranks.all_gather(mine.bytes())) {
    MessageReader theirs(bytes);
    Totals part;
    theirs(part.terms, part.class_counts, part.confusion);
    add_totals(totals, part);
    for (size_t left = theirs.count(); left > 0; --left) {
      int64_t sample = 0;
      DiceSums sums;
      theirs(sample, sums);
      add_each(dice[sample], sums);
    }
  }
  for (const auto& [sample, sums] : dice) {
    for (int64_t c = 0; c < channels_; ++c) {
      models::add_loss_sums(totals.terms[term_of(LossKind::dice)],
                            {.loss = models::DiceTerm::of(sums[c], sums[channels_ + c]).loss, .divisor = 1});
    }
  }
}

}  // namespace hpctrain::validation
