#include "io/data/scaling.hpp"

#include <algorithm>
#include <cmath>

#include "io/data/shared_work.hpp"

namespace hpctrain::data {
namespace {

constexpr int64_t values_for_scaling = int64_t{1} << 28;
constexpr int64_t values_for_missing = int64_t{1} << 22;
constexpr int64_t values_in_a_piece = int64_t{1} << 18;

using ChannelMoments = std::vector<Moments>;

void merge_into(ChannelMoments& totals, const ChannelMoments& more) {
  totals.resize(std::max(totals.size(), more.size()));
  for (size_t channel = 0; channel < more.size(); ++channel) totals[channel].merge(more[channel]);
}

/// A sample that is read by patches may outgrow memory, so only some of its pieces are taken.
template <typename Field>
void add_volume(const Field& field, const Rows& row, int64_t budget, ChannelMoments& moments) {
  const Shard& shard = field.shards()[row.shard];
  const Geometry& geometry = field.geometry(row.shard);
  const std::vector<Roi> pieces = geometry.pieces(shard);
  const int64_t all = std::ssize(pieces);
  const int64_t count = std::min(all, ceil_div(budget, ceil_div(shard.sample_elements(), all)));
  for (int64_t taken = 0; taken < count; ++taken)
    field.add_moments(geometry.rows_of(shard, {row.shard, row.first, pieces[(2 * taken + 1) * all / (2 * count)]}),
                      moments);
}

template <typename Field>
ChannelMoments measure(const Table& table, const Field& field, const RowSelection& rows, int64_t budget,
                       RankGroup& ranks) {
  constexpr int64_t fewest_pieces = 16;
  const int64_t each = field.column().sample_elements();
  const int64_t samples = field.has_geometries() ? 1 : std::max<int64_t>(1, values_in_a_piece / each);
  const int64_t pieces = ceil_div(rows.size(), samples);
  const int64_t count =
      std::min(pieces, std::max(budget / (samples * each), field.has_geometries() ? 4 * fewest_pieces : fewest_pieces));
  const auto measure_piece = [&](int64_t task) {
    const int64_t first = (2 * task + 1) * pieces / (2 * count) * samples;
    ChannelMoments moments;
    table.for_each_run(rows, first, std::min(samples, rows.size() - first), [&](const Rows& run) {
      if (field.has_geometries()) return add_volume(field, run, budget / count, moments);
      field.add_moments(run, moments);
    });
    return moments;
  };
  ChannelMoments totals;
  for (const ChannelMoments& part : share_work(ranks, count, measure_piece)) merge_into(totals, part);
  return totals;
}

template <typename Field>
void fill_in(const Table& table, const Field& field, const RowSelection& rows, std::vector<double>& means,
             std::vector<double>& deviations, RankGroup& ranks) {
  const bool wants_means = config::is_neutral(means, 0), wants_deviations = config::is_neutral(deviations, 1);
  if (!wants_means && !wants_deviations) return;
  const ChannelMoments channels = measure(table, field, rows, values_for_scaling, ranks);
  if (wants_means) means.clear();
  if (wants_deviations) deviations.clear();
  for (const Moments& channel : channels) {
    // The configuration holds only what a float32 can.
    const double mean = channel.count() > 0 && std::isnormal(static_cast<float>(channel.mean())) ? channel.mean() : 0;
    if (wants_means) means.push_back(mean);
    if (wants_deviations) deviations.push_back(channel.usable_deviation());
  }
}

bool is_by_channels(const config::DataSettings& settings, const std::string& section) {
  return (section.empty() ? settings : config::settings_of_section(settings, section)).normalize ==
         config::Normalize::channels;
}

}  // namespace

void measure_inputs(const Table& table, const RowSelection& rows, config::DataSettings& settings, RankGroup& ranks) {
  const auto fill = [&](const Inputs& inputs, const std::string& section, InputTransform& transform) {
    if (is_by_channels(settings, section)) fill_in(table, inputs, rows, transform.mean, transform.std, ranks);
  };
  fill(table.inputs, "", settings.transform);
  for (const ExtraReader& extra : table.extras) {
    const ExtraField& field = extra.field();
    if (field.role == FieldRole::input && field.step == 0)
      fill(extra.inputs.value(), field.section, settings.sections.at(field.section).transform);
  }
}

void measure_targets(const Table& table, const RowSelection& rows, config::DataSettings& settings, RankGroup& ranks) {
  const auto fill = [&](const Targets& targets, const std::string& section, auto& scaled) {
    if (targets.is_scaled() && is_by_channels(settings, section))
      fill_in(table, targets, rows, scaled.target_mean, scaled.target_std, ranks);
  };
  fill(table.needed_targets(), "", settings);
  for (const ExtraReader& extra : table.extras) {
    const ExtraField& field = extra.field();
    if (field.role == FieldRole::target && field.step == 0)
      fill(extra.targets.value(), field.section, settings.sections.at(field.section));
  }
}

double measure_missing(const Table& table, const RowSelection& rows, RankGroup& ranks) {
  Moments all;
  for (const Moments& channel : measure(table, table.needed_targets(), rows, values_for_missing, ranks))
    all.merge(channel);
  return static_cast<double>(all.not_finite()) / static_cast<double>(all.count() + all.not_finite());
}

}  // namespace hpctrain::data
