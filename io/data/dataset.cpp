#include "io/data/dataset.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/text.hpp"
#include "io/data/conventions/time_series.hpp"
#include "io/data/index/index_cache.hpp"
#include "io/data/index/shard_index.hpp"
#include "io/data/inputs.hpp"
#include "io/data/integrity/file_watch.hpp"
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
              "Choose a fraction that leaves samples for both.");
}

config::DataSettings unshuffled() { return {.shuffle = config::Shuffle::none}; }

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
      targets.emplace(std::move(index.targets), std::move(index.target_shape), rules, axes, settings, options.threads,
                      options.may_map && costs_little_to_read(inputs.column()));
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
  State(std::shared_ptr<Table> rows, RowSelection selected, const config::DataSettings& order)
      : table(std::move(rows)),
        selection(selected),
        plan(table->inputs.column(), table->targets ? &table->targets->column() : nullptr, selection,
             static_cast<int64_t>(table->inputs.format().sample_bytes() + table->target_bytes()), order,
             table->options.batch) {}

  std::shared_ptr<Table> table;
  RowSelection selection;
  ReadingPlan plan;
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
  state_ = std::make_unique<State>(std::move(table), selection, split == Split::train ? settings : unshuffled());
}

Dataset::Dataset(std::unique_ptr<State> state) : state_(std::move(state)) {}
Dataset::Dataset(Dataset&&) noexcept = default;
Dataset::~Dataset() = default;

Dataset Dataset::held_out() const {
  return Dataset(std::make_unique<State>(state_->table, state_->selection.the_others(), unshuffled()));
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

std::string Dataset::describe() const {
  const Table& table = *state_->table;
  const InputFormat& format = input_format();
  std::string text = fmt::format("{} of {} {} in {}, stored as {}", counted(size(), "sample"), to_string(format.shape),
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
                     (!table.targets || table.targets->column().is_in_memory()) &&
                     input_format().sample_bytes() <= small_sample;
  return cheap ? 1 : table.options.threads;
}

std::string Dataset::fingerprint(const RowSelection& rows, RankGroup& ranks) const {
  const Table& table = *state_->table;
  const Targets& targets = table.needed_targets();
  const auto& [channels, extent, rank] = input_format().shape;
  return fingerprint_samples(rows.size(),
                             table.hashed(table.inputs, {channels, extent.d, extent.h, extent.w}, rows, ranks),
                             table.hashed(targets, targets.shape().sizes, rows, ranks), ranks);
}

bool Dataset::is_fingerprinted_whole() const {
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
