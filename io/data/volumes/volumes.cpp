#include "io/data/volumes/volumes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "io/data/inputs.hpp"
#include "io/data/normalise.hpp"
#include "io/data/shared_work.hpp"
#include "io/data/targets.hpp"
#include "io/data/volumes/position_hash.hpp"

namespace hpctrain::data {
namespace {

/// Up to 2^18 positions round the sample's centre.
Roi centre_of(const Shape& shape) {
  Roi roi;
  for (int axis = 0; axis < 3; ++axis) {
    roi.size[axis] = std::min(shape.extent[axis], int64_t{1} << (18 / shape.rank));
    roi.corner[axis] = (shape.extent[axis] - roi.size[axis]) / 2;
  }
  return roi;
}

uint64_t hash_with_number(uint64_t hash, int64_t number) { return hash * (mix_bits(number + 1) | 1); }

}  // namespace

Volumes::Volumes(const Inputs& inputs, const Targets* targets, const RowSelection& selection,
                 std::vector<const Targets*> extras)
    : inputs_(inputs), targets_(targets), extras_(std::move(extras)), selection_(selection) {
  int64_t row = 0;
  for (size_t shard = 0; shard < inputs.shards().size(); row += inputs.shards()[shard++].rows()) {
    const int64_t first = selection.samples_before(row);
    const int64_t count = selection.samples_before(row + inputs.shards()[shard].rows()) - first;
    if (count == 0) continue;
    runs_.push_back({first, count, inputs.geometry(shard).shape.extent});
    places_.push_back({shard, row});
  }
}

size_t Volumes::run_of(int64_t sample) const {
  return std::ranges::upper_bound(runs_, sample, {}, &VolumeRun::first) - runs_.begin() - 1;
}

Part Volumes::part_of(int64_t sample, const Roi& roi) const {
  const Place& place = places_[run_of(sample)];
  return {place.shard, selection_.row_of(sample) - place.first_row, roi};
}

std::string Volumes::describe_sizes() const {
  Shape least = inputs_.format().shape;
  least.extent = runs_.front().extent;
  Shape most = least;
  for (const VolumeRun& run : runs_) {
    for (int axis = 0; axis < 3; ++axis) {
      least.extent[axis] = std::min(least.extent[axis], run.extent[axis]);
      most.extent[axis] = std::max(most.extent[axis], run.extent[axis]);
    }
  }
  return least == most ? to_string(most) : to_string(least) + " to " + to_string(most);
}

int64_t Volumes::input_channels() const { return inputs_.format().shape.channels; }

int64_t Volumes::target_words() const { return targets_->geometry(0).shape.channels; }

TargetKind Volumes::target_kind() const { return targets_ ? targets_->kind() : TargetKind::none; }

void Volumes::read_input(int64_t sample, const Roi& roi, float* values) const {
  thread_local std::vector<std::byte> stored;
  const InputFormat format = inputs_.read(part_of(sample, roi), Checked::yes, stored);
  normalise(format, inputs_.transform(), stored.data(), values);
}

void Volumes::read_target(int64_t sample, const Roi& roi, std::byte* target) const {
  targets_->read(part_of(sample, roi), target);
}

void Volumes::read_extra(size_t field, int64_t sample, const Roi& roi, std::byte* values) const {
  extras_.at(field)->read(part_of(sample, roi), values);
}

std::vector<Roi> Volumes::target_pieces(int64_t sample) const {
  const size_t shard = part_of(sample, {}).shard;
  return targets_->geometry(shard).pieces(targets_->shards()[shard]);
}

std::vector<SamplePiece> Volumes::target_pieces() const {
  std::vector<SamplePiece> pieces;
  for (int64_t sample = 0; sample < size(); ++sample) {
    for (const Roi& roi : target_pieces(sample)) pieces.push_back({sample, roi});
  }
  return pieces;
}

std::optional<uint64_t> Volumes::hash(int64_t sample, const std::function<bool()>& after_piece) const {
  const size_t shard = part_of(sample, {}).shard;
  uint64_t sum = 0;
  const auto add = [&](const auto& field) {
    sum = mix_bits(sum);
    return std::ranges::all_of(field.geometry(shard).pieces(field.shards()[shard]), [&](const Roi& piece) {
      sum += field.hash(part_of(sample, piece), Checked::yes);
      return after_piece();
    });
  };
  if (!add(inputs_) || (targets_ && !add(*targets_))) return std::nullopt;
  if (!std::ranges::all_of(extras_, [&](const Targets* extra) { return add(*extra); })) return std::nullopt;
  return hash_with_number(sum, sample);
}

bool Volumes::is_fingerprinted_whole() const {
  double positions = 0;
  for (const VolumeRun& run : runs_) positions += static_cast<double>(run.count) * run.extent.volume();
  return positions * static_cast<double>(std::max(input_channels(), target_words())) <= 1 << 26;
}

template <typename Field>
std::string Volumes::fingerprint_of(const Field& field, RankGroup& ranks) const {
  constexpr int64_t most_samples = 64;
  const bool whole = is_fingerprinted_whole();
  const int64_t count = whole ? size() : std::min(size(), most_samples);
  const std::vector<uint64_t> hashes = share_work(ranks, count, [&](int64_t task) {
    const int64_t sample = task * size() / count;
    const size_t shard = part_of(sample, {}).shard;
    const Geometry& geometry = field.geometry(shard);
    uint64_t sum = 0;
    for (const Roi& piece : whole ? geometry.pieces(field.shards()[shard]) : std::vector{centre_of(geometry.shape)})
      sum += field.hash(part_of(sample, piece), Checked::no);
    return hash_with_number(sum, sample);
  });
  return fmt::format("{:016x}", std::accumulate(hashes.begin(), hashes.end(), uint64_t{0}));
}

std::string Volumes::fingerprint(RankGroup& ranks) const {
  uint64_t sizes = 0;
  for (const auto& [first, count, extent] : runs_) {
    const uint64_t one = mix_bits(mix_bits(mix_bits(extent.d) + extent.h) + extent.w);
    // The sum telescopes, so it does not depend on how the samples are sharded.
    sizes += one * (mix_bits(first + count) - mix_bits(first));
  }
  const std::string of_inputs = fingerprint_of(inputs_, ranks);
  std::string text = fmt::format("{} samples, inputs ({},sizes {:016x}) {}, targets ({}) {}", size(), input_channels(),
                                 sizes, of_inputs, target_words(), fingerprint_of(*targets_, ranks));
  for (const Targets* extra : extras_)
    text += fmt::format(", weights ({}) {}", extra->geometry(0).shape.channels, fingerprint_of(*extra, ranks));
  return text;
}

}  // namespace hpctrain::data
