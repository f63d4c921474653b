#include "io/data/selections/selected_data.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/data/axes.hpp"
#include "io/data/index/split_survey.hpp"
#include "io/data/selections/part_survey.hpp"

namespace hpctrain::data {
namespace {

/// The files that the windows of a run read, besides `own`.
std::vector<SourceFile> files_of_run(const Sources& sources, const WindowRun& run, const std::string& own) {
  const Chain& chain = sources.series->chains()[run.chain];
  const Window& window = sources.series->window();
  std::vector<SourceFile> files;
  std::set<std::string_view> seen{own};
  for (const Chain::Link* link = &chain.link_at(run.first_anchor - window.before);
       link <= &chain.link_at(run.first_anchor + run.anchors - 1 + window.after); ++link) {
    for (size_t item = 0; item < sources.list.selections.size(); ++item) {
      const StoredArray& array = sources.column->shards()[sources.at(link->part, item).stored].array;
      if (seen.insert(array.file).second) files.push_back({array.file, array.stamp});
      for (const SourceFile& source : array.sources) {
        if (seen.insert(source.path).second) files.push_back(source);
      }
    }
  }
  return files;
}

/// A window counts steps, so with another step it would span another time than the model knows.
void check_time_step(const Series& series, const std::string& source) {
  if (series.window().span() == 0 || !series.is_dated()) return;
  const int64_t usual = series.usual_step(), median = series.median_step();
  const auto text = [](int64_t step) { return format_duration(step / 1000.0); };
  if (median > 0 && (3 * median < 2 * usual || (2 * median > 3 * usual && series.runs().empty()))) {
    throw Error(
        ExitCode::bad_data,
        fmt::format("{}: its time step is {}, but that of the training data is {}", source, text(median), text(usual)),
        "Use files of that step. An index such as t2m[::6] takes every sixth time.");
  }
  if (const int64_t shortest = series.shortest_step(); 3 * shortest < 2 * usual) {
    log::warning(
        fmt::format("{}: its usual time step is {}, but some are only {}", source, text(usual), text(shortest)),
        "Windows there span less time. Leave out the files that have another step.");
  }
}

void check_windows(const Sources& sources, const std::string& source) {
  const Series& series = *sources.series;
  const int64_t needed = series.window().span() + 1;
  if (series.runs().empty()) {
    const Chain& longest = *std::ranges::max_element(series.chains(), {}, &Chain::steps);
    throw Error(
        ExitCode::bad_data,
        fmt::format(
            "{}: its series are too short for one window, which spans {} time steps: the longest has {}, from {}",
            source, needed, longest.steps(),
            place_in_part(sources, longest.links.front().part, 0, 0, longest.links.front().first)),
        "Lower data.history, data.lead or the rollout. Files join into one series only if they have a time "
        "coordinate, and are listed in its order without a gap.");
  }
  if (series.short_series() == 0) return;
  log::warning(fmt::format("{}: {} series have fewer than the {} time steps of a window, and are left out", source,
                           series.short_series(), needed),
               "A gap in time ends a series. Check that no file is missing.");
}

/// Roughly, of the input and the targets.
int64_t bytes_of_sample(const Sources& sources, const config::Forecast& forecast) {
  double values = 0;
  for (size_t item = 0; item < sources.list.selections.size(); ++item) {
    const LetteredAxes& axes = sources.at(0, item).axes;
    const int64_t steps = sources.list.field_of(item).role == FieldRole::input ? forecast.history : forecast.rollout;
    values += static_cast<double>(axes.size('C') * axes.size('D') * axes.size('H') * axes.size('W')) *
              static_cast<double>(axes.is_timed() ? steps : 1);
  }
  return static_cast<int64_t>(std::min(values * sizeof(float), 0x1p60));
}

}  // namespace

TargetShape ComposedField::target_shape(size_t shard) const {
  TargetShape shape;
  for (size_t axis = 1; axis < axes.size(); ++axis) {
    if (shards[shard].array.shape[axis] == 1) continue;
    shape.sizes.push_back(shards[shard].array.shape[axis]);
    shape.axes += axes[axis];
  }
  return shape;
}

SelectedData::SelectedData(const config::DataSettings& settings, Split split, bool with_targets, RankGroup& ranks,
                           const ReadingOptions& options)
    : settings_(settings), with_targets_(with_targets), sources_(std::make_shared<Sources>()) {
  Sources& sources = *sources_;
  const FieldList& list = sources.list = list_fields(settings, split, with_targets, ranks, options);
  PartSurvey survey = survey_parts(list, settings.conventions, ranks, options);
  opened_any_ = survey.opened_any;
  unsaved_index_ = std::move(survey.unsaved_index);
  AxesResolver resolver(list, settings);
  std::vector<PartSteps> steps = gather_sources(std::move(survey.parts), resolver, settings, options.threads, sources);
  if (steps.empty()) throw no_samples(settings, split, options);

  const config::Forecast& forecast = settings.forecast;
  kept_ = channels_of(sources, list.fields.front(), settings.channels);
  axes_ = {.selections = resolver.resolved(),
           .variables = settings.trained_axes.variables,
           .continued = settings.trained_axes.continued};
  if (const FieldSpec* targets = list.find(FieldRole::target)) {
    axes_.variables = variables_of(sources, *targets);
    axes_.continued =
        forecast.lead > 0 ? find_continued(sources, kept_, channels_of(sources, *targets)) : std::vector<int64_t>();
  }
  forcing_ = find_forcing(sources, kept_, axes_.continued);
  check_feedback();

  const bool reads_ahead = !forcing_.empty() || std::ranges::any_of(list.fields, [this](const FieldSpec& field) {
    return field.role == FieldRole::input && !field.section.empty() && is_timed(field);
  });
  const int64_t steps_ahead = with_targets ? forecast.rollout : reads_ahead ? forecast.rollout - 1 : 0;
  sources.series.emplace(std::move(steps),
                         Window{(forecast.history - 1) * forecast.stride(), steps_ahead * forecast.lead},
                         settings.trained_axes.time_step);
  if (forecast.has_windows() && sources.series->is_dated()) axes_.time_step = sources.series->usual_step();
  check_time_step(*sources.series, source_name(split, options));
  check_windows(sources, source_name(split, options));
  blocks_ = plan_blocks(sources, bytes_of_sample(sources, forecast), options.threads, settings.has_patches());
  input_ = compose_input(list.fields.front(), 0, &input_channels_);
}

bool SelectedData::is_timed(const FieldSpec& spec) const {
  for (size_t item = spec.first; item < spec.first + spec.count; ++item) {
    if (sources_->at(0, item).axes.is_timed()) return true;
  }
  return false;
}

void SelectedData::check_feedback() const {
  const config::Forecast& forecast = settings_.forecast;
  const FieldList& list = sources_->list;
  const auto refuse_if = [](bool wrong, const std::string& problem, const char* advice) {
    if (wrong) throw Error(ExitCode::bad_config, problem, advice);
  };
  constexpr const char* give_t = "Give its axes with a T, as in TCHW.";
  refuse_if(forecast.has_windows() && !is_timed(list.fields[0]),
            "data.lead and data.history need time steps, but data.input has no axis T", give_t);
  const FieldSpec* targets = list.find(FieldRole::target);
  refuse_if(forecast.lead > 0 && targets && !is_timed(*targets),
            "data.lead needs time steps, but data.target has no axis T", give_t);
  const std::vector<int64_t>& continued = axes_.continued;
  refuse_if(!continued.empty() && std::ranges::max(continued) >= std::ssize(kept_),
            fmt::format("data.input has {}, and so fewer than in training", counted(std::ssize(kept_), "channel")),
            "Name the same variables in the same order.");
  const int64_t others = std::ranges::count(continued, -1);
  refuse_if(forecast.is_residual && (others > 0 || continued.empty()),
            "model.residual needs each channel of data.target to be in data.input too", "Add the others there.");
  if (forecast.rollout == 1) return;
  refuse_if(others == std::ssize(continued),
            "a rollout has nothing to feed back, as no channel of data.target is in data.input",
            "Name the same selections in both.");
  // Anything else that is both would be read from the files, and so the model would see the truth.
  for (const FieldSpec& input : list.fields) {
    for (const FieldSpec& target : list.fields) {
      if (input.role != FieldRole::input || target.role != FieldRole::target ||
          (input.section + target.section).empty())
        continue;
      const Channels channels = input.section.empty() ? kept_ : channels_of(*sources_, input);
      refuse_if(std::ranges::max(find_continued(*sources_, channels, channels_of(*sources_, target))) >= 0,
                fmt::format("{} is also in {}, but a rollout feeds back only from data.target to data.input",
                            target.key, input.key),
                "Move it to those two.");
    }
  }
}

ComposedField SelectedData::compose(ExtraField field, FieldLayout layout, const FieldSpec& grid_of) const {
  constexpr double most_values = 0x1p34, most_values_by_patches = 0x1p44;
  if (layout.sizes.empty()) find_grid(*sources_, grid_of, layout);
  const auto rank = static_cast<int>(layout.grid.size());
  field.shape = {layout.channels, layout.sizes.front(), rank};
  ComposedField composed{field, {}, "NC" + spatial_letters(rank)};
  const auto composition = std::make_shared<Composition>(sources_, std::move(layout));
  const FieldLayout& made = composition->layout();
  for (const WindowRun& run : sources_->series->runs()) {
    const size_t part = sources_->series->chains()[run.chain].link_at(run.first_anchor).part;
    const StoredArray& stored =
        sources_->column->shards()[sources_->at(part, made.slots.front().selection).stored].array;
    StoredArray array{.file = stored.file,
                      .dataset = made.name,
                      .stamp = stored.stamp,
                      .shape = spatial_sizes(made.sizes[part], rank),
                      .conventions = stored.conventions,
                      .type = as_stored(composition->type()),
                      .packing = {.has_marks = composition->has_marks()},
                      .sources = files_of_run(*sources_, run, stored.file)};
    array.shape.insert(array.shape.begin(), {run.rows(), made.channels});
    if (static_cast<double>(made.sizes[part].volume()) * static_cast<double>(made.channels) >
        (settings_.has_patches() ? most_values_by_patches : most_values)) {
      throw data_fault(array,
                       "its samples would have the shape " + shape_text({array.shape.begin() + 1, array.shape.end()}),
                       "A sample may hold 2^34 values, or 2^44 with data.patch. Check which axes are N and T.");
    }
    const size_t number = composed.shards.size();
    const RunBlocks& blocks = blocks_[number];
    composed.shards.push_back({std::move(array),
                               0,
                               {},
                               {composition, number, blocks.rows_read_together, blocks.block_rows, blocks.rereading}});
  }
  return composed;
}

ComposedField SelectedData::compose_input(const FieldSpec& spec, int64_t step,
                                          std::vector<InputChannel>* channels) const {
  const Channels kept =
      spec.section.empty() ? kept_ : channels_of(*sources_, spec, settings_.sections.at(spec.section).channels);
  FieldLayout layout{spec.text};
  const std::vector<InputChannel> all =
      add_history(*sources_, kept, settings_.forecast, step * settings_.forecast.lead, layout);
  if (channels) *channels = all;
  ComposedField composed = compose({FieldRole::input, spec.section, step}, std::move(layout), spec);
  composed.channels.kept = std::ssize(kept);
  for (const InputChannel& channel : all) composed.channels.kept_of.push_back(channel.kept);
  return composed;
}

ComposedField SelectedData::compose_target(const FieldSpec& spec, int64_t step) const {
  FieldLayout layout{spec.text};
  add_slots(*sources_, channels_of(*sources_, spec), (step + 1) * settings_.forecast.lead, layout);
  return compose({FieldRole::target, spec.section, step}, std::move(layout), spec);
}

ComposedField SelectedData::compose_weight(const FieldSpec& spec, int64_t step) const {
  FieldLayout layout{.name = spec.text, .channels = 1, .multiplies = true};
  for (size_t item = spec.first; item < spec.first + spec.count; ++item)
    layout.channels = std::max(layout.channels, sources_->at(0, item).axes.size('C'));
  for (size_t item = spec.first; item < spec.first + spec.count; ++item) {
    if (const int64_t channels = sources_->at(0, item).axes.size('C'); channels > 1 && channels < layout.channels) {
      throw Error(ExitCode::bad_config,
                  fmt::format("data.weight multiplies {} channels by {}", channels, layout.channels),
                  "Check the selections, and data.weight_axes.");
    }
    layout.slots.push_back({item, (step + 1) * settings_.forecast.lead, std::nullopt, 0, layout.channels});
  }
  FieldLayout own, of_target;
  find_grid(*sources_, spec, own);
  find_grid(*sources_, sources_->list.fields[1], of_target);
  const bool follows_target =
      (!own.grid.empty() || settings_.has_patches()) && std::ranges::includes(of_target.grid, own.grid);
  return compose({FieldRole::weight, "", step}, std::move(layout), follows_target ? sources_->list.fields[1] : spec);
}

ComposedField SelectedData::compose_forcing(int64_t step) const {
  Channels channels;
  for (const int64_t kept : forcing_) channels.push_back(kept_[kept]);
  FieldLayout layout{sources_->list.fields.front().text};
  add_slots(*sources_, channels, step * settings_.forecast.lead, layout);
  ComposedField composed = compose({FieldRole::forcing, "", step}, std::move(layout), sources_->list.fields.front());
  composed.channels = {forcing_, std::ssize(kept_)};
  return composed;
}

ComposedField SelectedData::compose_last_input() const {
  FieldLayout layout{sources_->list.fields.front().text};
  Channels run;
  for (const int64_t kept : axes_.continued) {
    if (kept >= 0) {
      run.push_back(kept_[kept]);
      continue;
    }
    add_slots(*sources_, std::exchange(run, {}), 0, layout);
    ++layout.channels;
    layout.has_gaps = true;
  }
  add_slots(*sources_, run, 0, layout);
  return compose({FieldRole::last_input}, std::move(layout), sources_->list.fields.front());
}

ShardIndex SelectedData::index() const {
  ShardIndex index{.inputs = input_.shards,
                   .input_axes = input_.axes,
                   .axes = axes_,
                   .files = std::ssize(sources_->list.files),
                   .surveyed = opened_any_};
  if (!with_targets_) return index;
  const ComposedField target = compose_target(sources_->list.fields[1], 0);
  index.targets = target.shards;
  index.target_shape = target.target_shape();
  for (size_t shard = 0; settings_.has_patches() && shard < target.shards.size(); ++shard)
    index.target_shapes.push_back(target.target_shape(shard));
  return index;
}

std::vector<ComposedField> SelectedData::extra_fields() const {
  std::vector<ComposedField> fields;
  for (int64_t step = 0; step < settings_.forecast.rollout; ++step) {
    for (const FieldSpec& spec : std::span(sources_->list.fields).subspan(1)) {
      if (spec.role == FieldRole::target && with_targets_ && (step > 0 || !spec.section.empty()))
        fields.push_back(compose_target(spec, step));
      if (step > 0 && !is_timed(spec)) continue;
      if (spec.role == FieldRole::input) fields.push_back(compose_input(spec, step, nullptr));
      if (spec.role == FieldRole::weight) fields.push_back(compose_weight(spec, step));
    }
    if (step > 0 && !forcing_.empty()) fields.push_back(compose_forcing(step));
  }
  if (std::ranges::any_of(axes_.continued, [](int64_t kept) { return kept >= 0; }))
    fields.push_back(compose_last_input());
  return fields;
}

Feedback SelectedData::feedback(const config::DataSettings& settings, const std::vector<double>& fills) const {
  return make_feedback(input_channels_, axes_.continued, forcing_, settings, fills);
}

std::string SelectedData::describe() const {
  std::vector<std::string> letters;
  for (const config::SelectionAxes& one : axes_.selections.at("data.input")) letters.push_back(one.letters);
  if (std::ranges::count(letters, letters.front()) == std::ssize(letters)) letters.resize(1);
  const Series& series = sources_->series.value();
  int64_t count = -series.short_series();
  for (const Chain& chain : series.chains()) count += chain.series;
  if (series.window().span() == 0) return join(letters, ", ");
  return fmt::format("{}, in windows of {} steps from {} series", join(letters, ", "), series.window().span() + 1,
                     count);
}

}  // namespace hpctrain::data
