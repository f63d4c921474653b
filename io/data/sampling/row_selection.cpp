#include "io/data/sampling/row_selection.hpp"

#include <algorithm>

namespace hpctrain::data {
namespace {

__extension__ using WideCount = unsigned __int128;

/// Returns the last of `runs` equal runs of `total` that starts at or before `position`. Run k starts at k * total /
/// runs.
int64_t run_holding(int64_t position, int64_t total, int64_t runs) {
  return static_cast<int64_t>((static_cast<WideCount>(position + 1) * runs - 1) / total);
}

uint64_t split_mix(uint64_t counter) {
  uint64_t value = (counter + 1) * 0x9e3779b97f4a7c15U;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
  value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
  return value ^ (value >> 31);
}

}  // namespace

RowSelection::RowSelection(int64_t rows, const IndexRanges& trained, const IndexRanges& held, bool selects_held,
                           config::ValidationSplit split)
    : RowSelection(rows, count_in(held), selects_held, split) {
  std::array<Listed, 2> both{Listed{trained}, Listed{held}};
  for (Listed& listed : both) {
    for (const auto& [first, end] : listed.ranges) listed.before.push_back(listed.before.back() + end - first);
  }
  listed_ = std::make_shared<std::array<Listed, 2>>(std::move(both));
}

RowSelection RowSelection::the_others() const {
  RowSelection others = *this;
  others.selects_held_ = !selects_held_;
  return others;
}

std::optional<RowSelection> RowSelection::as_trained(int64_t samples, int64_t held,
                                                     config::ValidationSplit split) const {
  if (samples < 1 || held < 0 || samples > rows_ || held > rows_ - samples) return std::nullopt;
  const RowSelection trained = selects_held_ ? the_others() : *this;
  if (listed_ && trained.size() == samples && held_ == held && split_ == split) return trained;
  // The tail of windows begins a little after the last that was trained on.
  if (listed_ && split == config::ValidationSplit::tail) return RowSelection(samples, 0, false);
  return RowSelection(samples + held, held, false, split);
}

int64_t RowSelection::held_row(int64_t run) const {
  const auto start_of = [&](WideCount number) { return static_cast<uint64_t>(number * rows_ / held_); };
  return static_cast<int64_t>(start_of(run) + split_mix(run) % (start_of(run + 1) - start_of(run)));
}

int64_t RowSelection::row_of(int64_t sample) const {
  if (listed_) {
    const auto range = std::ranges::upper_bound(own().before, sample) - own().before.begin() - 1;
    return own().ranges[range].first + sample - own().before[range];
  }
  if (held_ == 0) return sample;
  if (split_ == config::ValidationSplit::tail) return selects_held_ ? rows_ - held_ + sample : sample;
  if (selects_held_) return held_row(sample);
  const int64_t run = run_holding(sample, rows_ - held_, held_);
  return sample + run + (sample + run >= held_row(run) ? 1 : 0);
}

int64_t RowSelection::samples_before(int64_t row) const {
  if (listed_) {
    const auto range = std::ranges::upper_bound(own().ranges, row, {}, &IndexRange::end);
    return own().before[range - own().ranges.begin()] +
           (range == own().ranges.end() ? 0 : std::max<int64_t>(0, row - range->first));
  }
  if (held_ == 0) return row;
  if (row == rows_) return size();
  if (split_ == config::ValidationSplit::tail)
    return selects_held_ ? std::max<int64_t>(0, row - (rows_ - held_)) : std::min(row, rows_ - held_);
  const int64_t run = run_holding(row, rows_, held_);
  const int64_t held = run + (held_row(run) < row ? 1 : 0);
  return selects_held_ ? held : row - held;
}

}  // namespace hpctrain::data
