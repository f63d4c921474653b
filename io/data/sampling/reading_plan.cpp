#include "io/data/sampling/reading_plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/log.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "io/data/column.hpp"

namespace hpctrain::data {
namespace {

/// Targets count only where they are a large part of the data, since a chunk of plain labels may span a whole shard.
int64_t rows_in_block(const Shard& input, const Shard& target) {
  const bool bulky =
      16 * product(target.sample_shape()) >= product(input.sample_shape()) && product(target.sample_shape()) >= 64;
  return std::max(input.block_rows(), bulky ? target.block_rows() : 1);
}

Lanes fit_lanes(std::optional<int64_t> asked, int64_t block_bytes, int64_t blocks, int64_t batch) {
  constexpr int64_t least_window = int64_t{256} << 20;
  constexpr int64_t most_window = int64_t{2} << 30;
  if (asked && *asked < block_bytes) {
    throw Error(ExitCode::bad_config,
                fmt::format("data.window is {}, but one block of the data takes {}", format_bytes(*asked),
                            format_bytes(block_bytes)),
                "Raise data.window, or write smaller chunks with `hpctrain pack`.");
  }
  const int64_t window =
      asked.value_or(std::clamp(4 * batch * std::min(block_bytes, most_window), least_window, most_window));
  const int64_t fitting = std::max<int64_t>(1, window / block_bytes);
  int64_t count = std::min(batch, fitting);
  while (batch % count != 0) --count;
  return {batch, count, std::min(fitting / count, blocks)};
}

/// Estimates the read amplification: a row costs all rows that are decoded with it, and a block amortises that cost.
double read_amplification(const Column& inputs, config::Shuffle shuffle) {
  if (inputs.bytes() <= BlockCache::budget && shuffle == config::Shuffle::full) return 1;
  double decoded = 0;
  double rows = 0;
  for (const Shard& shard : inputs.shards()) {
    const int64_t sharing = shuffle == config::Shuffle::full ? 1 : shard.block_rows();
    decoded += static_cast<double>(shard.rows()) * shard.rows_read_together() / sharing * shard.composed.rereading;
    rows += static_cast<double>(shard.rows());
  }
  return decoded / rows;
}

std::string order_text(const ReadingPlan& plan) {
  if (plan.shuffle == config::Shuffle::none) return "as stored";
  if (plan.shuffle == config::Shuffle::full) return "a full shuffle";
  return fmt::format("{} of up to {}, mixed in {} within {}", counted(plan.blocks.count(), "block"),
                     counted(plan.blocks.most_rows(), "sample"), counted(plan.lanes.count, "lane"),
                     format_bytes(std::min(plan.window_bytes(), plan.blocks.count() * plan.block_bytes)));
}

}  // namespace

ReadingPlan::ReadingPlan(const Column& inputs, const Column* targets, RowSelection selection, int64_t sample_bytes,
                         const config::DataSettings& settings, int64_t batch)
    : blocks(std::move(selection)), shuffle(settings.shuffle) {
  for (size_t shard = 0; shard < inputs.shards().size(); ++shard) {
    const Shard& input = inputs.shards()[shard];
    blocks.add_shard(input.rows(), targets ? rows_in_block(input, targets->shards()[shard]) : input.block_rows());
  }
  block_bytes = blocks.most_rows() * sample_bytes;
  if (settings.has_patches()) {
    if (shuffle != config::Shuffle::none) shuffle = config::Shuffle::full;
    return;
  }
  if (shuffle == config::Shuffle::automatic) {
    shuffle = std::max(inputs.bytes(), targets ? targets->bytes() : 0) > small_data_bytes ? config::Shuffle::blocks
                                                                                          : config::Shuffle::full;
  }
  if (shuffle == config::Shuffle::blocks && blocks.most_rows() == 1) shuffle = config::Shuffle::full;
  if (shuffle == config::Shuffle::blocks) lanes = fit_lanes(settings.window, block_bytes, blocks.count(), batch);
  amplification = read_amplification(inputs, shuffle);
}

void log_reading_plan(const ReadingPlan& plan, bool held, int ranks) {
  constexpr int64_t few_lanes = 8;
  constexpr const char* repack = "write smaller chunks with `hpctrain pack`";
  const bool in_lanes = plan.shuffle == config::Shuffle::blocks;
  const int64_t ranks_a_lane = in_lanes ? ceil_div(std::min<int64_t>(ranks, plan.lanes.batch), plan.lanes.count) : 1;
  const double amplification = plan.amplification * static_cast<double>(ranks_a_lane);
  log::info(fmt::format(
      "order: {}; {}", order_text(plan),
      held ? "decoded once, and held in each node's memory" : fmt::format("read amplification {:.1f}", amplification)));
  if (in_lanes && (plan.lanes.count < std::min(few_lanes, plan.lanes.batch) || (ranks_a_lane > 1 && !held))) {
    log::warning(
        fmt::format("data.window has room for only {}, so a batch draws from few blocks{}",
                    counted(plan.lanes.count, "lane"), ranks_a_lane > 1 ? " and ranks decode the same ones" : ""),
        fmt::format("Raise data.window, choose a train.batch with more divisors, or {}.", repack));
  } else if (amplification >= 2 && !held) {
    log::warning(fmt::format("an epoch decodes the data about {:.0f} times over, since many samples share each chunk",
                             amplification),
                 fmt::format("{} {}.",
                             plan.shuffle == config::Shuffle::full ? "Set data.shuffle = blocks, or" : "To avoid that,",
                             repack));
  }
}

}  // namespace hpctrain::data
