#include "runtime/validation/ranking.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>
#include <utility>

#include "core/message.hpp"

namespace hpctrain::validation {
namespace {

// The bins are even below the first of these, and end at the second.
constexpr float least_binned = 0x1p-8F, most_binned = 0x1p8F;

/// The bits of floats that are not negative ascend with them.
int32_t bits_of_size(float score) { return std::bit_cast<int32_t>(std::fabs(score)); }

}  // namespace

Ranking::Ranking(int64_t outputs, double values) {
  constexpr double most_kept = 1 << 20;
  constexpr int64_t outputs_with_fine_bins = 256;
  if (values <= most_kept) return;
  // Very many outputs get coarser bins, and their errors average out.
  shift_ = std::min(13 + static_cast<int>(std::bit_width<uint64_t>((outputs - 1) / outputs_with_fine_bins)), 20);
  most_key_ = (bits_of_size(most_binned) - bits_of_size(least_binned)) >> shift_;
  bins_.assign(outputs, std::vector<Counts>(2 * most_key_ + 1));
}

void Ranking::add(int64_t output, float score, bool is_positive) {
  const int32_t size =
      bins_.empty()
          ? bits_of_size(score)
          : std::min((bits_of_size(std::fabs(score) + least_binned) - bits_of_size(least_binned)) >> shift_, most_key_);
  const int32_t key = score < 0 ? -size : size;
  Counts& counts = bins_.empty() ? entries_.emplace_back(Entry{static_cast<int32_t>(output), key, {}}).counts
                                 : bins_[output][most_key_ + key];
  (is_positive ? counts.positives : counts.negatives) += 1;
}

void Ranking::add(const ScoredBlock& block) {
  const float* logits = block.arrays.output;
  if (block.arrays.kind == LossKind::bce) {
    return block.for_each_value(0, block.positions, [&](int64_t index, int64_t channel, float /*weight*/) {
      add(channel, logits[index], block.values()[index] > 0.5F);
    });
  }
  block.for_each_label(0, block.positions, [&](int64_t position, int32_t label, float /*weight*/) {
    add(0, logits[2 * position + 1] - logits[2 * position], label == 1);
  });
}

void Ranking::finish(RankGroup& ranks, output::Scores& model, output::Scores& baseline) {
  for (int32_t output = 0; output < std::ssize(bins_); ++output) {
    for (int32_t key = -most_key_; key <= most_key_; ++key) {
      const Counts counts = std::exchange(bins_[output][most_key_ + key], {});
      if (counts.negatives + counts.positives > 0) entries_.push_back({output, key, counts});
    }
  }
  MessageWriter mine;
  mine(std::exchange(entries_, {}));
  std::vector<Entry> all, theirs;
  for (const std::string& bytes : ranks.all_gather(mine.bytes())) {
    MessageReader{bytes}(theirs);
    all.insert(all.end(), theirs.begin(), theirs.end());
  }
  std::ranges::sort(all, std::greater(), [](const Entry& entry) { return std::tuple(entry.output, entry.key); });

  double outputs = 0, auroc = 0, auprc = 0, prevalence = 0;
  for (auto entry = all.begin(); entry != all.end();) {
    Counts above;
    double ordered_pairs = 0, precisions = 0;
    for (const int32_t output = entry->output; entry != all.end() && entry->output == output;) {
      Counts tied;
      for (const int32_t key = entry->key; entry != all.end() && entry->output == output && entry->key == key; ++entry)
        tied = {tied.negatives + entry->counts.negatives, tied.positives + entry->counts.positives};
      ordered_pairs += tied.negatives * (above.positives + tied.positives / 2);
      above = {above.negatives + tied.negatives, above.positives + tied.positives};
      precisions += tied.positives * above.positives / (above.positives + above.negatives);
    }
    if (above.negatives == 0 || above.positives == 0) continue;
    outputs += 1;
    auroc += ordered_pairs / (above.negatives * above.positives);
    auprc += precisions / above.positives;
    prevalence += above.positives / (above.positives + above.negatives);
  }
  if (outputs == 0) return;
  model.metrics.insert(model.metrics.end(), {{"auroc", auroc / outputs}, {"auprc", auprc / outputs}});
  baseline.metrics.insert(baseline.metrics.end(), {{"auroc", 0.5}, {"auprc", prevalence / outputs}});
}

}  // namespace hpctrain::validation
