#include "io/data/sampling/patch_sampler.hpp"

#include <algorithm>
#include <cmath>

#include "core/random.hpp"

namespace hpctrain::data {
namespace {

/// The draws of one patch.
class PatchDraws {
 public:
  PatchDraws(uint64_t seed, int64_t epoch, int64_t number) : seed_(seed), epoch_(epoch), counter_(16 * (number + 1)) {}

  /// Uniform from 0 to `count` - 1.
  int64_t below(int64_t count) {
    const auto bits = random_bits(seed_, RandomPurpose::patches, epoch_, counter_++);
    return static_cast<int64_t>(__uint128_t{uint64_t{bits[0]} << 32 | bits[1]} * count >> 64);
  }

 private:
  uint64_t seed_;
  uint32_t epoch_;
  uint64_t counter_;
};

}  // namespace

PatchSampler::PatchSampler(const Volumes& volumes, const config::DataSettings& settings)
    : volumes_(volumes),
      patch_(extent_of(settings.patch.sizes)),
      rank_(static_cast<int>(settings.patch.sizes.size())),
      share_(settings.patch.foreground),
      shift_(settings.augment.shift),
      pads_(shift_ > 0) {
  for (const VolumeRun& run : volumes.runs()) {
    int64_t covering = 1;
    for (int axis = 0; axis < 3; ++axis) {
      covering *= ceil_div(run.extent[axis], patch_[axis]);
      pads_ = pads_ || run.extent[axis] < patch_[axis];
    }
    starts_.push_back(starts_.back() + run.count * settings.patch.per_sample.value_or(covering));
  }
}

// Systematic sampling gives each epoch, and each sample, the share to within one patch.
bool PatchSampler::is_centred_on_foreground(uint64_t seed, int64_t epoch, int64_t number) const {
  const double phase = unit_interval(random_bits(seed, RandomPurpose::patches, epoch, 0)[0]);
  const auto chosen_before = [&](int64_t end) { return std::floor(static_cast<double>(end) * share_ + phase); };
  return chosen_before(number + 1) > chosen_before(number);
}

Crop PatchSampler::crop(uint64_t seed, int64_t epoch, int64_t number) const {
  const size_t place = std::ranges::upper_bound(starts_, number) - starts_.begin() - 1;
  const auto& [first, count, extent] = volumes_.runs()[place];
  Crop result{first + (number - starts_[place]) / ((starts_[place + 1] - starts_[place]) / count), {0, 0, 0}, number};
  PatchDraws draws(seed, epoch, number);
  std::optional<Extent> centre;
  if (is_centred_on_foreground(seed, epoch, number) && !foreground_.classes_of(result.sample).empty()) {
    const auto& classes = foreground_.classes_of(result.sample);
    const ForegroundIndex::Positions& positions = classes[draws.below(std::ssize(classes))];
    const int64_t position = positions[draws.below(std::ssize(positions))];
    centre = {position / extent.w / extent.h, position / extent.w % extent.h, position % extent.w};
  }
  for (int axis = 3 - rank_; axis < 3; ++axis) {
    const int64_t room = extent[axis] - patch_[axis];
    int64_t& start = result.corner[axis];
    if (room < 0) {
      start = centred_start(extent[axis], patch_[axis]);
    } else {
      start = centre ? std::clamp<int64_t>((*centre)[axis] - patch_[axis] / 2, 0, room) : draws.below(room + 1);
    }
    start += draws.below(2 * shift_ + 1) - shift_;
  }
  return result;
}

}  // namespace hpctrain::data
