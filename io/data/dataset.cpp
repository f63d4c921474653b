#include "io/data/dataset.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "io/data/inputs.hpp"
#include "io/data/shard_index.hpp"
#include "io/data/targets.hpp"

namespace hpctrain {

struct Dataset::State {
  State(ShardIndex index, const DataSettings& settings, TargetKind kind)
      : files(index.files),
        axes(index.input_axes),
        inputs(std::move(index.inputs), axes, settings),
        targets(std::move(index.targets), std::move(index.target_shape), kind, axes) {
    for (const Shard& shard : inputs.shards()) starts.push_back(starts.back() + shard.rows());
  }

  size_t shard_of(int64_t sample) const {
    return std::upper_bound(starts.begin(), starts.end(), sample) - starts.begin() - 1;
  }

  /// The leading samples that are consecutive rows of one shard.
  Rows leading_rows(std::span<const int64_t> samples) const {
    const int64_t first = samples.front();
    if (first < 0 || first >= starts.back()) {
      throw Error(ExitCode::failure, fmt::format("sample {} of {} was asked for", first, starts.back()));
    }
    const size_t shard = shard_of(first);
    const int64_t most = std::min(std::ssize(samples), starts[shard + 1] - first);
    int64_t count = 1;
    while (count < most && samples[count] == first + count) ++count;
    return {shard, first - starts[shard], count};
  }

  template <typename Part>
  HashedColumn hashed(const Part& part, std::vector<int64_t> shape, RankGroup& ranks) const {
    const auto add_samples = [this, &part, &ranks](int64_t first, int64_t count, ValueHash& hash) {
      for (const int64_t end = first + count; first < end;) {
        const size_t shard = shard_of(first);
        const Rows run{shard, first - starts[shard], std::min(end, starts[shard + 1]) - first};
        read_naming_the_row(run, [&](const Rows& rows) { part.add_to_hash(rows, hash); });
        first += run.count;
        ranks.note_progress();
      }
    };
    return {std::move(shape), add_samples};
  }

  int64_t files;
  std::string axes;
  Inputs inputs;
  Targets targets;
  std::vector<int64_t> starts{0};  ///< each shard's first sample, and then the size
};

Dataset::Dataset(const DataSettings& settings, Split split, TargetKind kind, RankGroup& ranks)
    : state_(std::make_unique<State>(index_shards(settings, split, ranks), settings, kind)) {}

Dataset::Dataset(Dataset&&) noexcept = default;
Dataset::~Dataset() = default;

int64_t Dataset::size() const { return state_->starts.back(); }

const InputFormat& Dataset::input_format() const { return state_->inputs.format(); }

std::string Dataset::describe() const {
  const InputFormat& format = input_format();
  std::string text = fmt::format("{} of {} {} in {}, stored as {}", counted(size(), "sample"), to_string(format.shape),
                                 type_name(format.type), counted(state_->files, "file"), state_->axes);
  const Shard& first = state_->inputs.shards().front();
  if (first.sample_axis && !first.array.chunk.empty()) {
    text += " in chunks that span " + counted(first.array.chunk[*first.sample_axis], "sample");
  }
  return text;
}

std::string Dataset::fingerprint(RankGroup& ranks) const {
  const Shape& shape = input_format().shape;
  return fingerprint_samples(
      size(), state_->hashed(state_->inputs, {shape.channels, shape.extent.d, shape.extent.h, shape.extent.w}, ranks),
      state_->hashed(state_->targets, state_->targets.shape().sizes, ranks), ranks);
}

int64_t Dataset::infer_outputs(RankGroup& ranks) const {
  return state_->targets.infer_outputs(input_format().shape, ranks);
}

void Dataset::match_targets(const Shape& output, RankGroup& ranks) { state_->targets.match(output, ranks); }

size_t Dataset::target_bytes() const { return state_->targets.sample_bytes(); }

void Dataset::read(std::span<const int64_t> samples, std::byte* inputs, std::byte* targets) const {
  for (size_t done = 0; done < samples.size();) {
    const Rows run = state_->leading_rows(samples.subspan(done));
    read_naming_the_row(run, [&](const Rows& rows) {
      const size_t place = done + rows.first - run.first;
      state_->inputs.read(rows, inputs + place * input_format().sample_bytes());
      state_->targets.read(rows, targets + place * target_bytes());
    });
    done += run.count;
  }
}

}  // namespace hpctrain
