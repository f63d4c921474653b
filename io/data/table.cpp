#include "io/data/table.hpp"

#include <fmt/core.h>

#include <cmath>

#include "core/text.hpp"
#include "io/data/conventions/time_series.hpp"
#include "io/data/sampling/reading_plan.hpp"
#include "io/data/selections/selected_data.hpp"

namespace hpctrain::data {
namespace {

/// Mapping the targets saves a system call each, which matters only if inputs are cheap too. Mapped pages count as the
/// job's memory.
bool costs_little_to_read(const Column& inputs) { return inputs.bytes() <= small_data_bytes || inputs.maps_any(); }

}  // namespace

std::shared_ptr<Table> Table::open(const config::DataSettings& settings, Split split, const TargetRules& rules,
                                   RankGroup& ranks, const ReadingOptions& options) {
  const bool has_targets = rules.kind != TargetKind::none;
  if (!needs_selections(settings, split, has_targets, ranks, options))
    return std::make_shared<Table>(index_shards(settings, split, has_targets, ranks, options), nullptr, settings, rules,
                                   options, ranks);
  auto selected = std::make_unique<SelectedData>(settings, split, has_targets, ranks, options);
  ShardIndex index = selected->index();
  check_patch_axes(index.inputs.front().array, index.input_axes, settings.patch.sizes);
  return std::make_shared<Table>(std::move(index), std::move(selected), settings, rules, options, ranks);
}

Table::Table(ShardIndex index, std::unique_ptr<SelectedData> selections, const config::DataSettings& settings,
             const TargetRules& rules, ReadingOptions given, const RankGroup& ranks)
    : options(std::move(given)),
      selected(std::move(selections)),
      files(index.files),
      surveyed(index.surveyed),
      axes(index.input_axes),
      resolved_axes(index.axes),
      samples_are_times(index.samples_are_times),
      watch(index.inputs, index.targets, ranks),
      inputs(std::move(index.inputs), axes, settings, options.threads, options.may_map && !index.targets.empty(),
             selected ? selected->input_channels() : ChannelMap{}) {
  if (!index.targets.empty()) {
    std::vector<Geometry> geometries = target_geometries(index, inputs.shards(), rules.kind);
    targets.emplace(std::move(index.targets), std::move(index.target_shape), std::move(geometries), rules, axes,
                    settings, options.threads, options.may_map && costs_little_to_read(inputs.column()));
  }
  for (ComposedField& field : selected ? selected->extra_fields() : std::vector<ComposedField>())
    extras.emplace_back(std::move(field), settings, rules, options.threads);
  for (const Shard& shard : inputs.shards()) starts.push_back(starts.back() + shard.rows());
}

Table::~Table() = default;

RowSelection Table::select_rows(const config::DataSettings& settings, Split split) const {
  const int64_t rows = starts.back();
  if (!settings.validation_fraction || !targets) return {rows, 0, false};
  const double fraction = *settings.validation_fraction;
  const bool selects_held = split == Split::validation;
  if (selected && selected->has_time())
    return split_series(selected->sources().series.value(), fraction, settings.validation_split, selects_held);
  const int64_t held = std::llround(fraction * static_cast<double>(rows));
  if (held == 0 || held == rows) {
    throw Error(ExitCode::bad_config,
                fmt::format("data.validation_fraction = {} of {} leaves none for {}", fraction, counted(rows, "sample"),
                            held == 0 ? "validation" : "training"),
                rows == 1 ? "Only whole samples are held out. Name other files in data.validation."
                          : "Choose a fraction that leaves samples for both.");
  }
  // Neighbours in time are so alike that a spread split would leak, so a time series holds out its tail.
  using enum config::ValidationSplit;
  const config::ValidationSplit where = settings.validation_split.value_or(samples_are_times ? tail : spread);
  if (!settings.validation_split) check_times_are_unmixed(inputs.shards());
  if (where == tail) check_tail_is_apart(inputs.shards(), rows - held);
  return {rows, held, selects_held, where};
}

std::vector<Column*> Table::stored_columns() {
  if (selected) return {&selected->column()};
  return targets ? std::vector{&inputs.column(), &targets->column()} : std::vector{&inputs.column()};
}

const Targets& Table::needed_targets(const std::string& section) const {
  for (const ExtraReader& extra : extras) {
    if (!section.empty() && extra.field().section == section) return extra.targets.value();
  }
  if (!targets) throw Error(ExitCode::failure, "targets were asked of data that has none");
  return *targets;
}

int64_t Table::checked_row(const RowSelection& selection, int64_t sample) {
  if (sample >= 0 && sample < selection.size()) return selection.row_of(sample);
  throw Error(ExitCode::failure, fmt::format("sample {} of {} was asked for", sample, selection.size()));
}

}  // namespace hpctrain::data
