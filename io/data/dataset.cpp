#include "io/data/dataset.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/log.hpp"
#include "core/message.hpp"
#include "core/text.hpp"
#include "io/data/index/index_cache.hpp"
#include "io/data/normalise.hpp"
#include "io/data/sampling/patch_sampler.hpp"
#include "io/data/sampling/reading_plan.hpp"
#include "io/data/scaling.hpp"
#include "io/data/selections/selected_data.hpp"
#include "io/data/storage/staging.hpp"
#include "io/files/atomic_file.hpp"

namespace hpctrain::data {
namespace {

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

bool needs_decoding(const Shard& shard) { return !shard.array.offset || !shard.has_whole_rows(); }

template <typename AddRows>
HashedColumn hashed(const Table& table, std::vector<int64_t> shape, const RowSelection& selection, RankGroup& ranks,
                    AddRows add_rows) {
  const auto add_samples = [&table, &selection, &ranks, add_rows](int64_t first, int64_t count, ValueHash& hash) {
    table.for_each_run(selection, first, count, [&](const Rows& run) {
      read_naming_the_row(run, [&](const Rows& rows) { add_rows(rows, hash); });
      ranks.note_progress();
    });
  };
  return {std::move(shape), add_samples};
}

/// Training needs the last input only where the graph reads it. It is the last of the fields.
ExtraFields wanted_fields(const Table& table, Split split, const config::DataSettings& settings) {
  const config::Forecast& forecast = settings.forecast;
  const bool wants_last =
      split == Split::validation || forecast.is_residual || (forecast.rollout > 1 && settings.fill != config::Fill{});
  ExtraFields fields;
  for (const ExtraReader& extra : table.extras) {
    if (extra.field().role == FieldRole::last_input && !wants_last) continue;
    fields.push_back(extra.field());
    if (settings.has_patches()) fields.back().shape.extent = extent_of(settings.patch.sizes);
  }
  return fields;
}

std::vector<const Targets*> readers_by_patches(const Table& table, size_t count) {
  std::vector<const Targets*> readers;
  while (readers.size() < count) readers.push_back(&table.extras[readers.size()].targets.value());
  return readers;
}

size_t fields_but_last_input(const Table& table) {
  return std::ranges::count_if(table.extras,
                               [](const ExtraReader& extra) { return extra.field().role != FieldRole::last_input; });
}

}  // namespace

struct Dataset::State {
  State(std::shared_ptr<Table> rows, RowSelection selected, Split split, const config::DataSettings& settings)
      : table(std::move(rows)),
        selection(std::move(selected)),
        extra_fields(wanted_fields(*table, split, settings)),
        plan(table->inputs.column(), table->targets ? &table->targets->column() : nullptr, selection,
             static_cast<int64_t>(table->inputs.format().sample_bytes() + table->target_bytes() +
                                  bytes_of(extra_fields)),
             settings, table->options.batch),
        patch(settings.patch),
        distortions(settings.distortions),
        item_format(table->inputs.format()) {
    Shape shape = item_format.shape;
    if (settings.has_patches()) {
      shape.extent = extent_of(patch.sizes);
      volumes.emplace(table->inputs, table->targets ? &*table->targets : nullptr, selection,
                      readers_by_patches(*table, extra_fields.size()));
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
  ExtraFields extra_fields;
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
  const bool is_of_train = rules.kind != TargetKind::none && settings.validation_fraction;
  std::shared_ptr<Table> table = Table::open(settings, is_of_train ? Split::train : split, rules, ranks, options);
  const RowSelection selection = table->select_rows(settings, split);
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
  if (!volumes()) return state_->table->target_bytes();
  return patches() && state_->table->targets ? 4 * volumes()->target_words() * item_format().shape.positions() : 0;
}

const ExtraFields& Dataset::extra_fields() const { return state_->extra_fields; }

const Sources* Dataset::sources() const {
  return state_->table->selected ? &state_->table->selected->sources() : nullptr;
}

int64_t Dataset::epoch_size() const { return patches() ? patches()->size() : size(); }

const Volumes* Dataset::volumes() const { return state_->volumes ? &*state_->volumes : nullptr; }

const PatchSampler* Dataset::patches() const { return state_->patches ? &*state_->patches : nullptr; }

double Dataset::overlap() const { return state_->patch.overlap; }

const config::Distortions& Dataset::distortions() const { return state_->distortions; }

const InputTransform& Dataset::transform() const { return state_->table->inputs.transform(); }

bool Dataset::resamples_targets() const { return state_->resamples_targets; }

bool Dataset::lacks_targets() const {
  const auto may_lack = [](const ExtraReader& extra) {
    return extra.field().role == FieldRole::target && extra.targets.value().may_lack_values();
  };
  return resamples_targets() || (patches() && patches()->pads()) || state_->table->needed_targets().may_lack_values() ||
         std::ranges::any_of(state_->table->extras, may_lack);
}

const std::vector<double>& Dataset::target_deviations(const std::string& section) const {
  return state_->table->needed_targets(section).deviations();
}

bool Dataset::has_soft_labels(const std::string& section) const {
  return state_->table->targets && state_->table->needed_targets(section).has_soft_labels();
}

Feedback Dataset::feedback(const config::DataSettings& settings) const {
  const Table& table = *state_->table;
  return table.selected ? table.selected->feedback(settings, table.inputs.fills()) : Feedback{};
}

std::string Dataset::describe() const {
  const Table& table = *state_->table;
  const InputFormat& format = input_format();
  std::string text =
      fmt::format("{} of {} {} in {}, stored as {}", counted(size(), "sample"),
                  volumes() ? volumes()->describe_sizes() : to_string(format.shape), type_name(format.type),
                  counted(table.files, "file"), table.selected ? table.selected->describe() : table.axes);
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

int Dataset::most_threads() const { return state_->table->options.threads; }

int Dataset::reading_threads() const {
  // Waking a thread takes longer than copying a batch of small samples.
  constexpr size_t small_sample = 16 << 10;
  const Table& table = *state_->table;
  const bool cheap = table.inputs.column().is_in_memory() &&
                     (!table.targets || table.targets->column().is_in_memory()) && table.extras.empty() &&
                     !item_format().is_normalised && input_format().sample_bytes() <= small_sample;
  return cheap ? 1 : table.options.threads;
}

std::string Dataset::fingerprint(const RowSelection& rows, RankGroup& ranks) const {
  const Table& table = *state_->table;
  const Targets& targets = table.needed_targets();
  const size_t extras = fields_but_last_input(table);
  if (volumes()) return Volumes(table.inputs, &targets, rows, readers_by_patches(table, extras)).fingerprint(ranks);
  const auto& [channels, extent, rank] = input_format().shape;
  const auto add_inputs = [&](const Rows& run, ValueHash& hash) { table.inputs.add_to_hash(run, hash); };
  // The fields of a sample follow each other, so the hash does not depend on how rows are grouped.
  const auto add_targets = [&](const Rows& run, ValueHash& hash) {
    if (extras == 0) return targets.add_to_hash(run, hash);
    for (Rows row{run.shard, run.first, 1}; row.first < run.first + run.count; ++row.first) {
      targets.add_to_hash(row, hash);
      for (size_t field = 0; field < extras; ++field) table.extras[field].add_to_hash(row, hash);
    }
  };
  return fingerprint_samples(
      rows.size(), hashed(table, {channels, extent.d, extent.h, extent.w}, rows, ranks, add_inputs),
      hashed(table, extras == 0 ? targets.shape().sizes : std::vector{hashed_targets()}, rows, ranks, add_targets),
      ranks);
}

bool Dataset::is_fingerprinted_whole() const {
  if (volumes()) return volumes()->is_fingerprinted_whole();
  return is_hashed_whole(size(), input_format().shape.elements()) && is_hashed_whole(size(), hashed_targets());
}

// A read of one row costs as much as hashing some hundred values.
int64_t Dataset::hashed_targets() const {
  const Table& table = *state_->table;
  int64_t values = table.needed_targets().column().sample_elements();
  for (size_t field = 0; field < fields_but_last_input(table); ++field)
    values += std::max<int64_t>(table.extras[field].column().sample_elements(), 256);
  return values;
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

bool Dataset::has_target_for_each_position() const {
  if (volumes()) return true;
  std::vector<int64_t> grid = spatial_sizes(input_format().shape.extent, 3);
  std::erase(grid, 1);
  std::vector<int64_t> stored = state_->table->needed_targets().shape().sizes;
  std::ranges::sort(grid);
  std::ranges::sort(stored);
  return !grid.empty() && std::ranges::includes(stored, grid);
}

void Dataset::match_targets(const Shape& output, RankGroup& ranks, const std::map<std::string, Shape>& heads) {
  if (auto& targets = state_->table->targets) targets->match(output, ranks);
  for (ExtraReader& extra : state_->table->extras) {
    const ExtraField& field = extra.field();
    if (field.role == FieldRole::target)
      extra.targets.value().match(field.section.empty() ? output : heads.at(field.section), ranks);
  }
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

size_t Dataset::target_bytes() const { return state_->table->target_bytes() + bytes_of(extra_fields()); }

void Dataset::measure_inputs(config::DataSettings& settings, RankGroup& ranks) {
  data::measure_inputs(*state_->table, selection(), settings, ranks);
  scale_as(settings);
}

void Dataset::measure_targets(config::DataSettings& settings, RankGroup& ranks) {
  data::measure_targets(*state_->table, selection(), settings, ranks);
  scale_as(settings);
}

void Dataset::scale_as(const config::DataSettings& settings) {
  Table& table = *state_->table;
  table.inputs.scale_as(settings);
  if (table.targets) table.targets->scale_as(settings);
  for (ExtraReader& extra : table.extras) extra.scale_as(settings);
}

double Dataset::missing_share(RankGroup& ranks) const {
  return state_->table->needed_targets().may_lack_values() ? measure_missing(*state_->table, selection(), ranks) : 0;
}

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
  uint64_t extra_bytes = 0;
  for (ExtraReader& extra : state_->table->extras) {
    if ((extra_bytes += extra.column().bytes()) <= small_data_bytes && small_inputs) hold(extra.column());
  }
}

void Dataset::stage(const std::filesystem::path& folder, RankGroup& ranks) {
  std::vector<Column*> columns = state_->table->stored_columns();
  std::erase_if(columns, [](const Column* column) { return column->is_cached(); });
  stage_columns(columns, folder, ranks);
}

void Dataset::save_index() const {
  const Table& table = *state_->table;
  if (!state_->unsaved_foreground.empty())
    files::write_file(table.options.foreground_file, {state_->unsaved_foreground});
  if (!table.surveyed) return;
  if (table.selected) {
    if (!table.selected->unsaved_index().empty())
      files::write_file(table.options.index_file, {table.selected->unsaved_index()});
    return;
  }
  std::vector<const StoredArray*> arrays;
  for (const Column* column : state_->table->stored_columns()) {
    for (const Shard& shard : column->shards()) arrays.push_back(&shard.array);
  }
  const std::string bytes = encode_index(arrays);
  if (!bytes.empty()) files::write_file(table.options.index_file, {bytes});
}

void Dataset::poll_files() const { state_->table->watch.poll(); }

void Dataset::check_files(RankGroup& ranks) const { state_->table->watch.check_all(ranks); }

void Dataset::read_targets(const Rows& rows, std::byte* records) const {
  const Table& table = *state_->table;
  if (table.targets) table.targets->read(rows, records);
  if (extra_fields().empty()) return;
  const size_t stride = target_bytes();
  size_t offset = table.target_bytes();
  for (int64_t row = rows.count - 1; row > 0; --row)
    std::memmove(records + row * stride, records + row * offset, offset);
  for (size_t field = 0; field < extra_fields().size(); offset += extra_fields()[field++].sample_bytes())
    table.extras[field].read(rows, records + offset, stride);
}

void Dataset::read(std::span<const int64_t> samples, std::byte* inputs, std::byte* targets) const {
  const Table& table = *state_->table;
  for (int64_t done = 0; done < std::ssize(samples);) {
    const Rows run = table.leading_rows(state_->selection, std::ssize(samples) - done,
                                        [&](int64_t index) { return samples[done + index]; });
    read_naming_the_row(run, [&](const Rows& rows) {
      const size_t place = done + rows.first - run.first;
      table.inputs.read(rows, inputs + place * input_format().sample_bytes());
      read_targets(rows, targets + place * target_bytes());
    });
    done += run.count;
  }
}

}  // namespace hpctrain::data
