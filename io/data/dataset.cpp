#include "io/data/dataset.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/log.hpp"
#include "core/message.hpp"
#include "core/text.hpp"
#include "io/data/conventions/time_series.hpp"
#include "io/data/index/index_cache.hpp"
#include "io/data/index/shard_index.hpp"
#include "io/data/inputs.hpp"
#include "io/data/integrity/file_watch.hpp"
#include "io/data/normalise.hpp"
#include "io/data/sampling/patch_sampler.hpp"
#include "io/data/sampling/reading_plan.hpp"
#include "io/data/storage/staging.hpp"
#include "io/data/targets.hpp"
#include "io/files/atomic_file.hpp"

namespace hpctrain::data {
namespace {

RowSelection select_rows(int64_t rows, std::optional<double> fraction, Split split,
                         config::ValidationSplit held_where) {
  if (!fraction) return {rows, 0, false};
  const int64_t held = std::llround(*fraction * static_cast<double>(rows));
  if (held > 0 && held < rows) return {rows, held, split == Split::validation, held_where};
  throw Error(ExitCode::bad_config,
              fmt::format("data.validation_fraction = {} of {} leaves none for {}", *fraction, counted(rows, "sample"),
                          held == 0 ? "validation" : "training"),
              rows == 1 ? "Only whole samples are held out. Name other files in data.validation."
                        : "Choose a fraction that leaves samples for both.");
}

config::DataSettings for_inference(const config::PatchSettings& patch) {
  return {.shuffle = config::Shuffle::none, .patch = {.sizes = patch.sizes, .overlap = patch.overlap}};
}

Error cannot_resample(const std::string& why, const char* advice) {
  return {ExitCode::bad_config, "data.augment cannot rotate or zoom " + why, advice};
}

/// It changes with all that the index depends on.
std::string foreground_key(const Targets& targets, const RowSelection& selection, int64_t classes) {
  MessageWriter key;
  key(classes, selection.rows(), selection.held(), selection.split(), targets.describe_classes());
  for (size_t shard = 0; shard < targets.shards().size(); ++shard) {
    const StoredArray& array = targets.shards()[shard].array;
    key(array.file, array.dataset, array.stamp, array.sources, array.conventions);
    for (const std::optional<int> axis : targets.geometry(shard).axes) key(axis.value_or(-1));
  }
  return key.bytes();
}

/// Mapping the targets saves a system call each, which matters only if inputs are cheap too. Mapped pages count as the
/// job's memory.
bool costs_little_to_read(const Column& inputs) { return inputs.bytes() <= small_data_bytes || inputs.maps_any(); }

bool needs_decoding(const Shard& shard) { return !shard.array.offset || !shard.has_whole_rows(); }

}  // namespace

/// The rows of a list of files, whether they are held out or not.
struct Dataset::Table {
  Table(ShardIndex index, const config::DataSettings& settings, const TargetRules& rules, ReadingOptions given,
        const RankGroup& ranks)
      : options(std::move(given)),
        files(index.files),
        surveyed(index.surveyed),
        axes(index.input_axes),
        resolved_axes(index.axes),
        samples_are_times(index.samples_are_times),
        watch(index.inputs, index.targets, ranks),
        inputs(std::move(index.inputs), axes, settings, options.threads, options.may_map && !index.targets.empty()) {
    if (!index.targets.empty()) {
      std::vector<Geometry> geometries = target_geometries(index, inputs.shards(), rules.kind);
      targets.emplace(std::move(index.targets), std::move(index.target_shape), std::move(geometries), rules, axes,
                      settings, options.threads, options.may_map && costs_little_to_read(inputs.column()));
    }
    for (const Shard& shard : inputs.shards()) starts.push_back(starts.back() + shard.rows());
  }

  size_t shard_of(int64_t row) const {
    return std::upper_bound(starts.begin(), starts.end(), row) - starts.begin() - 1;
  }

  size_t target_bytes() const { return targets ? targets->sample_bytes() : 0; }

  std::vector<Column*> columns() {
    return targets ? std::vector{&inputs.column(), &targets->column()} : std::vector{&inputs.column()};
  }

  const Targets& needed_targets() const {
    if (!targets) throw Error(ExitCode::failure, "targets were asked of data that has none");
    return *targets;
  }

  /// Returns the leading samples, at most `most`, that are consecutive rows of one shard.
  template <typename SampleAt>
  Rows leading_rows(const RowSelection& selection, int64_t most, SampleAt sample_at) const {
    const auto row_at = [&](int64_t index) {
      const int64_t sample = sample_at(index);
      if (sample >= 0 && sample < selection.size()) return selection.row_of(sample);
      throw Error(ExitCode::failure, fmt::format("sample {} of {} was asked for", sample, selection.size()));
    };
    const int64_t first = row_at(0);
    const size_t shard = shard_of(first);
    most = std::min(most, starts[shard + 1] - first);
    int64_t count = 1;
    while (count < most && row_at(count) == first + count) ++count;
    return {shard, first - starts[shard], count};
  }

  template <typename Part>
  HashedColumn hashed(const Part& part, std::vector<int64_t> shape, const RowSelection& selection,
                      RankGroup& ranks) const {
    const auto add_samples = [this, &part, &selection, &ranks](int64_t first, int64_t count, ValueHash& hash) {
      for (const int64_t end = first + count; first < end;) {
        const Rows run = leading_rows(selection, end - first, [&](int64_t index) { return first + index; });
        read_naming_the_row(run, [&](const Rows& rows) { part.add_to_hash(rows, hash); });
        first += run.count;
        ranks.note_progress();
      }
    };
    return {std::move(shape), add_samples};
  }

  ReadingOptions options;
  int64_t files;
  bool surveyed;
  std::string axes;
  config::DataAxes resolved_axes;
  bool samples_are_times;
  FileWatch watch;
  Inputs inputs;
  std::optional<Targets> targets;
  std::vector<int64_t> starts{0};  ///< each shard's first row, and then the number of rows
};

struct Dataset::State {
  State(std::shared_ptr<Table> rows, RowSelection selected, Split split, const config::DataSettings& settings)
      : table(std::move(rows)),
        selection(selected),
        plan(table->inputs.column(), table->targets ? &table->targets->column() : nullptr, selection,
             static_cast<int64_t>(table->inputs.format().sample_bytes() + table->target_bytes()), settings,
             table->options.batch),
        patch(settings.patch),
        distortions(settings.distortions),
        item_format(table->inputs.format()) {
    Shape shape = item_format.shape;
    if (settings.has_patches()) {
      shape.extent = extent_of(patch.sizes);
      volumes.emplace(table->inputs, table->targets ? &*table->targets : nullptr, selection);
      if (split == Split::train) patches.emplace(*volumes, settings);
    }
    if (volumes || distortions.any()) item_format = normalised_format(shape);
    if ((distortions.rotate > 0 && shape.rank < 2) || (distortions.zoom > 0 && shape.rank < 1)) {
      throw cannot_resample("samples of " + to_string(shape),
                            "rotate needs H and W, and zoom a spatial axis. Take it out, or set data.input_axes.");
    }
  }

  std::shared_ptr<Table> table;
  RowSelection selection;
  ReadingPlan plan;
  config::PatchSettings patch;
  config::Distortions distortions;
  InputFormat item_format;
  std::optional<Volumes> volumes;
  std::optional<PatchSampler> patches;
  bool resamples_targets = false;
  std::string unsaved_foreground;
};

Dataset::Dataset(const config::DataSettings& settings, Split split, const TargetRules& rules, RankGroup& ranks,
                 const ReadingOptions& options) {
  const bool has_targets = rules.kind != TargetKind::none;
  const std::optional<double> fraction = has_targets ? settings.validation_fraction : std::nullopt;
  const Split stored_as = fraction ? Split::train : split;
  auto table = std::make_shared<Table>(index_shards(settings, stored_as, has_targets, ranks, options), settings, rules,
                                       options, ranks);
  // Neighbours in time are so alike that a spread split would leak, so a time series holds out its tail.
  const config::ValidationSplit usual =
      table->samples_are_times ? config::ValidationSplit::tail : config::ValidationSplit::spread;
  const RowSelection selection =
      select_rows(table->starts.back(), fraction, split, settings.validation_split.value_or(usual));
  if (fraction && !settings.validation_split) check_times_are_unmixed(table->inputs.shards());
  if (fraction && selection.split() == config::ValidationSplit::tail)
    check_tail_is_apart(table->inputs.shards(), selection.rows() - selection.held());
  state_ = std::make_unique<State>(std::move(table), selection, split,
                                   split == Split::train ? settings : for_inference(settings.patch));
}

Dataset::Dataset(std::unique_ptr<State> state) : state_(std::move(state)) {}
Dataset::Dataset(Dataset&&) noexcept = default;
Dataset::~Dataset() = default;

Dataset Dataset::held_out() const {
  return Dataset(std::make_unique<State>(state_->table, state_->selection.the_others(), Split::validation,
                                         for_inference(state_->patch)));
}

int64_t Dataset::size() const { return state_->selection.size(); }

const InputFormat& Dataset::input_format() const { return state_->table->inputs.format(); }

const config::DataAxes& Dataset::axes() const { return state_->table->resolved_axes; }

const RowSelection& Dataset::selection() const { return state_->selection; }

const std::vector<Shard>& Dataset::input_shards() const { return state_->table->inputs.shards(); }

std::span<const Shard> Dataset::target_shards() const {
  const std::optional<Targets>& targets = state_->table->targets;
  return targets ? std::span(targets->shards()) : std::span<const Shard>();
}

TargetKind Dataset::target_kind() const {
  return state_->table->targets ? state_->table->targets->kind() : TargetKind::none;
}

const InputFormat& Dataset::item_format() const { return state_->item_format; }

size_t Dataset::item_target_bytes() const {
  if (!volumes()) return target_bytes();
  return patches() && state_->table->targets ? 4 * volumes()->target_words() * item_format().shape.positions() : 0;
}

int64_t Dataset::epoch_size() const { return patches() ? patches()->size() : size(); }

const Volumes* Dataset::volumes() const { return state_->volumes ? &*state_->volumes : nullptr; }

const PatchSampler* Dataset::patches() const { return state_->patches ? &*state_->patches : nullptr; }

double Dataset::overlap() const { return state_->patch.overlap; }

const config::Distortions& Dataset::distortions() const { return state_->distortions; }

const InputTransform& Dataset::transform() const { return state_->table->inputs.transform(); }

bool Dataset::resamples_targets() const { return state_->resamples_targets; }

bool Dataset::pads_targets() const { return resamples_targets() || (patches() && patches()->pads()); }

std::string Dataset::describe() const {
  const Table& table = *state_->table;
  const InputFormat& format = input_format();
  std::string text = fmt::format("{} of {} {} in {}, stored as {}", counted(size(), "sample"),
                                 volumes() ? volumes()->describe_sizes() : to_string(format.shape),
                                 type_name(format.type), counted(table.files, "file"), table.axes);
  const Shard& first = table.inputs.shards().front();
  if (first.sample_axis && !first.array.chunk.empty()) {
    text += " in chunks that span " + counted(first.array.chunk[*first.sample_axis], "sample");
  }
  if (selection().held() > 0 && selection().split() == config::ValidationSplit::tail)
    text += selection().contains(0) ? ", before the held-out tail" : ", at their tail";
  if (first.array.packing.scale != 1 || first.array.packing.offset != 0) text += ", with scale_factor and add_offset";
  return table.surveyed ? text : text + "; indexed by an earlier start";
}

const ReadingPlan& Dataset::plan() const { return state_->plan; }

bool Dataset::is_cached() const { return state_->table->inputs.column().is_cached(); }

int Dataset::reading_threads() const {
  // Waking a thread takes longer than copying a batch of small samples.
  constexpr size_t small_sample = 16 << 10;
  const Table& table = *state_->table;
  const bool cheap = table.inputs.column().is_in_memory() &&
                     (!table.targets || table.targets->column().is_in_memory()) && !item_format().is_normalised &&
                     input_format().sample_bytes() <= small_sample;
  return cheap ? 1 : table.options.threads;
}

std::string Dataset::fingerprint(const RowSelection& rows, RankGroup& ranks) const {
  const Table& table = *state_->table;
  const Targets& targets = table.needed_targets();
  if (volumes()) return Volumes(table.inputs, &targets, rows).fingerprint(ranks);
  const auto& [channels, extent, rank] = input_format().shape;
  return fingerprint_samples(rows.size(),
                             table.hashed(table.inputs, {channels, extent.d, extent.h, extent.w}, rows, ranks),
                             table.hashed(targets, targets.shape().sizes, rows, ranks), ranks);
}

bool Dataset::is_fingerprinted_whole() const {
  if (volumes()) return volumes()->is_fingerprinted_whole();
  return is_hashed_whole(size(), input_format().shape.elements()) &&
         is_hashed_whole(size(), state_->table->needed_targets().column().sample_elements());
}

std::string Dataset::fingerprint(RankGroup& ranks) const {
  std::string text = fingerprint(selection(), ranks);
  if (plan().shuffle != config::Shuffle::blocks) return text;
  return fmt::format("{}, blocks {:016x} in {} of {}", text, plan().blocks.hash(), counted(plan().lanes.count, "lane"),
                     plan().lanes.blocks_each);
}

LabelSurvey Dataset::survey_labels(RankGroup& ranks) const {
  return state_->table->needed_targets().survey_labels(ranks);
}

void Dataset::set_classes(const std::vector<int64_t>& labels) {
  if (auto& targets = state_->table->targets) targets->set_classes(labels);
}

int64_t Dataset::infer_outputs(RankGroup& ranks, bool per_position) const {
  return state_->table->needed_targets().infer_outputs(per_position ? input_format().shape : Shape{}, ranks);
}

void Dataset::match_targets(const Shape& output, RankGroup& ranks) {
  if (auto& targets = state_->table->targets) targets->match(output, ranks);
  const Shape& input = item_format().shape;
  state_->resamples_targets = distortions().resamples() && output.positions() > 1;
  if (resamples_targets() && output.extent != input.extent) {
    throw cannot_resample(fmt::format("targets of {} with inputs of {}", to_string(output), to_string(input)),
                          "They need an output of the input's size, or of one position.");
  }
  if (patches() && patches()->needs_foreground()) index_foreground(output.channels, ranks);
}

void Dataset::index_foreground(int64_t classes, RankGroup& ranks) {
  const Table& table = *state_->table;
  const std::string key = foreground_key(table.needed_targets(), selection(), classes);
  ForegroundIndex index(share_index_file(table.options.foreground_file, ranks), key);
  if (index.is_empty()) {
    log::info(fmt::format("indexing the foreground of {}", counted(size(), "sample")));
    index = ForegroundIndex(*volumes(), classes, ranks);
    if (ranks.rank() == 0) state_->unsaved_foreground = index.encode(key);
  }
  if (!index.has_foreground()) throw no_foreground();
  state_->patches.value().set_foreground(std::move(index));
}

size_t Dataset::target_bytes() const { return state_->table->target_bytes(); }

void Dataset::cache_if_small(RankGroup& ranks) {
  // The page cache already holds a few plain files once a node. More files would be opened again and again.
  constexpr size_t few_files = 1024;
  Column& inputs = state_->table->inputs.column();
  std::optional<Targets>& targets = state_->table->targets;
  const bool many_files = inputs.shards().size() > few_files;
  const bool small_inputs = inputs.bytes() <= small_data_bytes;
  const auto hold = [&](Column& column) {
    if (many_files || std::ranges::any_of(column.shards(), needs_decoding)) column.hold(ranks);
  };
  if (small_inputs) hold(inputs);
  // Every node would have to open all files of a large data set.
  if (targets && targets->column().bytes() <= small_data_bytes && (small_inputs || !many_files))
    hold(targets->column());
}

void Dataset::stage(const std::filesystem::path& folder, RankGroup& ranks) {
  std::vector<Column*> columns = state_->table->columns();
  std::erase_if(columns, [](const Column* column) { return column->is_cached(); });
  stage_columns(columns, folder, ranks);
}

void Dataset::save_index() const {
  const Table& table = *state_->table;
  if (!state_->unsaved_foreground.empty())
    files::write_file(table.options.foreground_file, {state_->unsaved_foreground});
  if (!table.surveyed) return;
  std::vector<const StoredArray*> arrays;
  for (const Column* column : state_->table->columns()) {
    for (const Shard& shard : column->shards()) arrays.push_back(&shard.array);
  }
  const std::string bytes = encode_index(arrays);
  if (!bytes.empty()) files::write_file(table.options.index_file, {bytes});
}

void Dataset::poll_files() const { state_->table->watch.poll(); }

void Dataset::check_files(RankGroup& ranks) const { state_->table->watch.check_all(ranks); }

void Dataset::read(std::span<const int64_t> samples, std::byte* inputs, std::byte* targets) const {
  const Table& table = *state_->table;
  for (int64_t done = 0; done < std::ssize(samples);) {
    const Rows run = table.leading_rows(state_->selection, std::ssize(samples) - done,
                                        [&](int64_t index) { return samples[done + index]; });
    read_naming_the_row(run, [&](const Rows& rows) {
      const size_t place = done + rows.first - run.first;
      table.inputs.read(rows, inputs + place * input_format().sample_bytes());
      if (table.targets) table.targets->read(rows, targets + place * target_bytes());
    });
    done += run.count;
  }
}

}  // namespace hpctrain::data
