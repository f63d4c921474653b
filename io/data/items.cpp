#include "io/data/items.hpp"

#include <algorithm>
#include <cmath>

#include "io/data/distortion.hpp"
#include "io/data/normalise.hpp"
#include "io/data/volumes/volumes.hpp"

namespace hpctrain::data {
namespace {

/// The memory is valid until the thread's next call.
float* scratch_words(int64_t count) {
  thread_local std::vector<float> words;
  if (std::ssize(words) < count) words.resize(count);
  return words.data();
}

/// `read` writes the normalised values of the distortion's source.
template <typename Read>
void make_input(const Distortion& distortion, const Shape& shape, Read read, std::byte* input) {
  auto* values = reinterpret_cast<float*>(input);
  const int64_t positions = distortion.source().size.volume();
  float* source = distortion.is_in_place() ? values : scratch_words(shape.channels * positions);
  if (positions > 0) read(source);
  if (!distortion.is_in_place()) distortion.take_input(source, shape.channels, values);
  distortion.change_values(values, shape.elements());
}

}  // namespace

void read_crop(const Dataset& dataset, const Crop& crop, uint64_t seed, int64_t epoch, ItemFields item) {
  const Volumes& volumes = *dataset.volumes();
  const Shape& shape = dataset.item_format().shape;
  const Distortion distortion(dataset.distortions(), seed, {crop.number, epoch}, {crop.corner, shape.extent},
                              volumes.extent_of(crop.sample));
  const Roi& source = distortion.source();
  make_input(
      distortion, shape, [&](float* values) { volumes.read_input(crop.sample, source, values); }, item.input);
  // `read` writes so many words for each position of the source.
  const auto take = [&](TargetKind kind, int64_t words, auto read) {
    std::byte* stored = distortion.is_in_place()
                            ? item.target
                            : reinterpret_cast<std::byte*>(scratch_words(source.size.volume() * words));
    if (source.size.volume() > 0) read(stored);
    if (!distortion.is_in_place()) distortion.take_target(kind, stored, words, item.target);
    item.target += 4 * words * shape.positions();
  };
  if (dataset.item_target_bytes() > 0)
    take(volumes.target_kind(), volumes.target_words(),
         [&](std::byte* to) { volumes.read_target(crop.sample, source, to); });
  for (size_t number = 0; number < dataset.extra_fields().size(); ++number) {
    const ExtraField& field = dataset.extra_fields()[number];
    const std::span values(reinterpret_cast<float*>(item.target), field.shape.elements());
    take(TargetKind::values, field.shape.channels,
         [&](std::byte* to) { volumes.read_extra(number, crop.sample, source, to); });
    // The padding has no target, and so needs no weight.
    if (field.role == FieldRole::weight)
      std::ranges::replace_if(
          values, [](float value) { return std::isnan(value); }, 0.0F);
  }
}

void distort_sample(const Dataset& dataset, const std::byte* input, const std::byte* target, uint64_t seed,
                    const SampleKey& key, ItemFields item) {
  const Shape& shape = dataset.input_format().shape;
  const Distortion distortion(dataset.distortions(), seed, key, whole_roi(shape.extent), shape.extent);
  InputFormat format = dataset.input_format();
  const Roi& source = distortion.source();
  const int64_t skipped =
      source.corner.d * format.strides.d + source.corner.h * format.strides.h + source.corner.w * format.strides.w;
  format.shape.extent = source.size;
  const auto read = [&](float* values) {
    normalise(format, dataset.transform(), input + skipped * size_of(format.type), values);
  };
  make_input(distortion, shape, read, item.input);

  const size_t bytes = dataset.target_bytes();
  if (!dataset.resamples_targets()) return static_cast<void>(std::copy_n(target, bytes, item.target));
  const auto position_bytes = static_cast<int64_t>(bytes) / shape.positions();
  auto* part = reinterpret_cast<std::byte*>(scratch_words(source.size.volume() * position_bytes / 4));
  for_each_line(source, [&](int64_t d, int64_t h) {
    std::copy_n(target + whole_roi(shape.extent).index_of(d, h, source.corner.w) * position_bytes,
                source.size.w * position_bytes, part + source.index_of(d, h, source.corner.w) * position_bytes);
  });
  distortion.take_target(dataset.target_kind(), part, position_bytes / 4, item.target);
}

}  // namespace hpctrain::data
