#include <algorithm>

#include "io/data/selections/sources.hpp"

namespace hpctrain::data {
namespace {

/// Whether reading a part of a chunk costs all of it.
bool is_decoded(const StoredArray& array) {
  return !array.chunk.empty() && (!array.filters.empty() || array.places.empty());
}

/// The length of a chunk along an axis of the selection, or 1.
int64_t chunk_length(const StoredArray& array, const LetteredAxes& axes, char letter) {
  const size_t axis = axes.letters.find(letter) + (axes.selected->is_stacked ? 1 : 0);
  return axes.has(letter) && axis < array.chunk.size() ? std::min(array.chunk[axis], array.shape[axis]) : 1;
}

/// Estimates the decoded bytes that so many series and steps touch.
double touched_bytes(const StoredArray& array, const LetteredAxes& axes, int64_t series, int64_t steps) {
  auto bytes = static_cast<double>(array.type.bytes);
  const size_t skipped = axes.selected->is_stacked ? 1 : 0;
  for (size_t axis = 0; axis < array.chunk.size(); ++axis) {
    const int64_t chunk = array.chunk[axis];
    int64_t chunks = ceil_div(array.shape[axis], chunk);
    if (axis < skipped) {
      chunks = 1;
    } else if (const size_t own = axis - skipped; own < axes.letters.size() - axes.selected->field_shape.size()) {
      const Pick& pick = axes.selected->axes[own].pick;
      const int64_t wanted = axes.letters[own] == 'N' ? series : axes.letters[own] == 'T' ? steps : pick.size();
      int64_t touched = 0;
      for (const IndexRun& run : pick.part(0, wanted))
        touched += std::min(run.count, ceil_div((run.count - 1) * std::abs(run.step), chunk) + 1);
      chunks = std::min(chunks, touched);
    }
    bytes *= static_cast<double>(chunks * chunk);
  }
  return bytes;
}

}  // namespace

std::vector<RunBlocks> plan_blocks(Sources& sources, int64_t sample_bytes, int readers, bool has_patches) {
  constexpr int64_t least_block = 16 << 10, ample_block = 32 << 20, largest_block = 256 << 20;
  const Series& series = sources.series.value();
  Column& column = sources.column.value();
  const int64_t span = series.window().span();
  std::vector<RunBlocks> all;
  double most_touched = 0;
  for (const WindowRun& run : series.runs()) {
    const size_t part = series.chains()[run.chain].link_at(run.first_anchor).part;
    const auto for_each_decoded = [&](auto visit) {
      for (size_t item = 0; item < sources.list.selections.size(); ++item) {
        const Sources::Source& source = sources.at(part, item);
        if (const StoredArray& array = column.shards()[source.stored].array; is_decoded(array))
          visit(array, source.axes);
      }
    };
    int64_t steps = 0, of_n = 1;
    for_each_decoded([&](const StoredArray& array, const LetteredAxes& axes) {
      if (axes.is_timed()) steps = std::max(steps, chunk_length(array, axes, 'T'));
      of_n = std::max(of_n, chunk_length(array, axes, 'N'));
    });
    // The windows that need one chunk lie within `steps + span` rows, and so in at most two blocks. Longer blocks
    // decode less again, and mix less.
    int64_t together =
        steps == 0 ? 1 : round_up(std::max(steps + span, std::min(4 * span, ample_block / sample_bytes)), steps);
    if (of_n > 1) together = of_n * run.anchors;
    together = std::min(round_up(ceil_div(least_block, sample_bytes), together), run.rows());
    const int64_t rows = ceil_div(together, ceil_div(together, std::max<int64_t>(1, largest_block / sample_bytes)));
    const int64_t anchors = std::min(rows, run.anchors);
    const bool rereads = steps > 0 && anchors < run.anchors;
    all.push_back(
        {together, rows, rereads ? 1 + static_cast<double>(round_up(span, steps)) / static_cast<double>(together) : 1});

    double touched = 0;
    for_each_decoded([&](const StoredArray& array, const LetteredAxes& axes) {
      touched += touched_bytes(array, axes, ceil_div(rows, run.anchors), anchors + span);
    });
    most_touched = std::max(most_touched, touched);
  }
  column.keep_chunks(has_patches ? 0 : static_cast<size_t>(std::min(most_touched * (readers + 1), 0x1p40)));
  return all;
}

}  // namespace hpctrain::data
