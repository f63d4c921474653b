#include "io/data/inputs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <type_traits>
#include <utility>

#include "core/text.hpp"
#include "io/data/axes.hpp"
#include "io/data/conventions/unpacking.hpp"
#include "io/data/volumes/position_hash.hpp"
#include "io/data/worker_pool.hpp"

namespace hpctrain::data {
namespace {

/// The values that stay finite through the transform, worked out in the precision that the devices use for T.
template <typename T>
class UsableValues {
 public:
  using Real = std::conditional_t<sizeof(T) <= 2 || std::is_same_v<T, float>, float, double>;

  explicit UsableValues(const InputTransform& transform)
      : scale_(static_cast<Real>(transform.scale)),
        above_(transform.function == InputFunction::log1p ? -1 : -std::numeric_limits<float>::max()),
        below_(transform.function == InputFunction::log1p ? std::numeric_limits<Real>::infinity()
                                                          : std::numeric_limits<float>::max()) {}

  bool contain(T value) const {
    const Real scaled = static_cast<Real>(value) * scale_;
    return (scaled > above_) & (scaled < below_);
  }

  /// The loop has no early exit, so that it vectorises.
  bool contain_all(const T* values, int64_t count) const {
    if constexpr (std::is_integral_v<T>) {
      if (contain(std::numeric_limits<T>::min()) && contain(std::numeric_limits<T>::max())) return true;
    }
    int outside = 0;
    for (int64_t index = 0; index < count; ++index) outside |= contain(values[index]) ? 0 : 1;
    return outside == 0;
  }

 private:
  Real scale_;
  Real above_;
  Real below_;
};

Error unusable_value(const Shard& shard, int64_t row, int64_t channel, double value, const InputTransform& transform) {
  const std::string found = shard.composed.rows ? "it holds " : fmt::format("channel {} holds ", channel);
  const auto fault = [&](const std::string& problem, const std::string& advice) {
    return data_fault(shard, row, problem, advice, channel);
  };
  if (std::isnan(value)) {
    const std::string advice = "Set data.fill to a value for such places, or leave the channel out with data.channels.";
    const Packing& packing = shard.array.packing;
    if (!packing.has_marks) return fault(found + "NaN", advice);
    if (!packing.has_valid_range()) return fault(found + "a missing value (a fill value or NaN)", advice);
    return fault(
        fmt::format("{}a missing value (a fill value, NaN, or a stored number outside the valid range of {:g} to {:g})",
                    found, packing.valid_min, packing.valid_max),
        advice + " If that range is wrong, set data.conventions = basic.");
  }
  if (std::isinf(value)) {
    if (shard.array.has_wide_integers()) return inexact_integer(shard, row);
    return fault(found + "infinity", "Repair or remove the sample, or leave the channel out with data.channels.");
  }
  if (transform.function == InputFunction::log1p && value * transform.scale < 0) {
    return fault(fmt::format("{}{:g}, for which log1p is not finite", found, value),
                 "With data.transform = log1p, every value times data.scale must be above -1.");
  }
  return fault(fmt::format("{}{:g}, which is too large for float32 once scaled", found, value),
               "Repair or remove the sample, or lower data.scale.");
}

void check_one_a_channel(const std::vector<double>& values, std::string_view key, int64_t channels,
                         const StoredArray& array) {
  if (values.size() <= 1 || std::ssize(values) == channels) return;
  throw Error(ExitCode::bad_config,
              fmt::format("{} has {} values, but {} gives the model {}", key, values.size(), place_of(array),
                          counted(channels, "channel")),
              "Give one value, or one for each kept channel.");
}

/// Returns one fill value for each kept channel, or none.
std::vector<double> fills_of(const config::DataSettings& settings, int64_t channels) {
  const InputTransform& transform = settings.transform;
  std::vector<double> fills = settings.fill.values;
  if (settings.fill.with_mean) {
    fills = transform.mean.empty() ? std::vector{0.0} : transform.mean;
    for (double& fill : fills) {
      if (transform.function == InputFunction::log1p) fill = std::expm1(fill);
      if (transform.scale != 0) fill /= transform.scale;
    }
  }
  if (fills.size() == 1) fills.assign(channels, double{fills.front()});
  return fills;
}

double scaled(double value, const InputTransform& transform) {
  return transform.function == InputFunction::log1p ? std::log1p(value * transform.scale) : value * transform.scale;
}

template <typename T>
void replace_nan(T* values, int64_t count, T fill) {
  fork_pieces(count, sizeof(T), [=](int64_t first, int64_t length) {
    for (T& value : std::span(values + first, length)) value = std::isnan(value) ? fill : value;
  });
}

template <typename T>
void hash_channel(const T* values, const InputFormat& format, ValueHash& hash) {
  const Extent& extent = format.shape.extent;
  for (int64_t d = 0; d < extent.d; ++d) {
    for (int64_t h = 0; h < extent.h; ++h) {
      const T* line = values + d * format.strides.d + h * format.strides.h;
      for (int64_t w = 0; w < extent.w; ++w) {
        hash.add(static_cast<typename UsableValues<T>::Real>(line[w * format.strides.w]));
      }
    }
  }
}

}  // namespace

Inputs::Inputs(std::vector<Shard> shards, const std::string& axes, const config::DataSettings& settings, int readers,
               bool may_map, ChannelMap channels)
    : column_(std::move(shards), readers, std::nullopt, may_map),
      channels_(std::move(channels)),
      standardises_(settings.normalize == config::Normalize::samples) {
  std::vector<StoredType> types;
  for (const Shard& shard : column_.shards()) types.push_back(shard.array.value_type());
  if (standardises_) types.push_back(as_stored(ElementType::float32));
  format_.type = common_type(types);
  // A float16 may not hold the fill.
  if (format_.type == ElementType::float16 && settings.fill != config::Fill{}) format_.type = ElementType::float32;
  lay_out(sample_axes(axes));
  keep_channels(channels_.kept_of.empty() ? settings.channels : std::vector<int64_t>());
  scale_as(settings);
  if (standardises_ && format_.shape.elements() == channels_.kept) {
    throw Error(ExitCode::bad_config,
                fmt::format("{}: each channel of a sample is one value, which normalize = samples would make 0",
                            place_of(column_.shards().front().array)),
                "Normalise by channels, or if the axes were misread, set data.input_axes.");
  }
  if (!settings.has_patches()) return;
  for (const Shard& shard : column_.shards()) geometries_.push_back(input_geometry(shard, axes));
}

void Inputs::lay_out(const std::string& axes) {
  const std::vector<int64_t> sizes = shards().front().sample_shape();
  format_.stored_elements = column_.sample_elements();
  channel_stride_ = format_.stored_elements;
  int64_t stride = format_.stored_elements;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    stride /= sizes[axis];
    if (const std::optional<int> spatial = find_axis("DHW", axes[axis])) {
      format_.shape.extent[*spatial] = sizes[axis];
      format_.strides[*spatial] = stride;
      ++format_.shape.rank;
    } else {
      stored_channels_ = sizes[axis];
      channel_stride_ = stride;
    }
  }
}

void Inputs::keep_channels(const std::vector<int64_t>& listed) {
  const StoredArray& array = shards().front().array;
  format_.shape.channels = listed.empty() ? stored_channels_ : std::ssize(listed);
  for (int64_t kept = 0; kept < format_.shape.channels; ++kept) {
    const int64_t channel = listed.empty() ? kept : listed[kept];
    if (channel < 0 || channel >= stored_channels_) {
      throw Error(ExitCode::bad_config,
                  fmt::format("data.channels names channel {}, but {} has {}", channel, place_of(array),
                              counted(stored_channels_, "channel")),
                  "Channels count from 0. If the axes were misread, set data.input_axes.");
    }
    kept_channels_.push_back(channel);
    format_.channel_offsets.push_back(channel * channel_stride_);
  }
  if (!channels_.kept_of.empty()) return;
  channels_ = {std::vector<int64_t>(format_.shape.channels), format_.shape.channels};
  std::iota(channels_.kept_of.begin(), channels_.kept_of.end(), 0);
}

void Inputs::scale_as(const config::DataSettings& settings) {
  const StoredArray& array = shards().front().array;
  check_one_a_channel(settings.transform.mean, "data.mean", channels_.kept, array);
  check_one_a_channel(settings.transform.std, "data.std", channels_.kept, array);
  check_one_a_channel(settings.fill.values, "data.fill", channels_.kept, array);
  const auto for_each_channel = [this](const std::vector<double>& kept) {
    if (kept.size() <= 1) return kept;
    std::vector<double> all(channels_.kept_of.size());
    std::ranges::transform(channels_.kept_of, all.begin(), [&](int64_t channel) { return kept[channel]; });
    return all;
  };
  const InputTransform& given = settings.transform;
  scaling_ = {given.scale, given.function, for_each_channel(given.mean), for_each_channel(given.std)};
  transform_ = standardises_ ? InputTransform{1, InputFunction::none, {0}, {1}} : scaling_;
  fills_with_mean_ = settings.fill.with_mean;
  kept_fills_ = fills_of(settings, channels_.kept);
  fills_ = for_each_channel(kept_fills_);
  if (fills_.size() == 1) fills_.assign(format_.shape.channels, double{fills_.front()});
}

template <typename T>
void Inputs::fill(int64_t count, int64_t channel_stride, T* values) const {
  if constexpr (std::is_floating_point_v<T>) {
    if (fills_.empty()) return;
    if (std::ranges::count(fills_, fills_[0]) == std::ssize(fills_))
      return replace_nan(values, count, static_cast<T>(fills_[0]));
    for (int64_t block = 0; block < count; block += stored_channels_ * channel_stride) {
      for (size_t kept = 0; kept < fills_.size(); ++kept)
        replace_nan(values + block + kept_channels_[kept] * channel_stride, channel_stride,
                    static_cast<T>(fills_[kept]));
    }
  }
}

template <typename T>
void Inputs::read_filled(const Rows& rows, int64_t channel_stride, T* values) const {
  column_.read_unchecked(rows, format_.type, reinterpret_cast<std::byte*>(values));
  fill(column_.values_in(rows), channel_stride, values);
}

template <typename T>
void Inputs::add_moments(const T* values, int64_t count, int64_t channel_stride, std::vector<Moments>& moments) const {
  moments.resize(channels_.kept);
  for (int64_t block = 0; block < count; block += stored_channels_ * channel_stride) {
    for (size_t channel = 0; channel < kept_channels_.size(); ++channel) {
      Moments& own = moments[channels_.kept_of[channel]];
      for (const T value : std::span(values + block + kept_channels_[channel] * channel_stride, channel_stride))
        own.add(scaled(value, scaling_));
    }
  }
}

void Inputs::add_moments(const Rows& rows, std::vector<Moments>& moments) const {
  std::vector<double> values(column_.values_in(rows));
  column_.read_unchecked(rows, ElementType::float64, reinterpret_cast<std::byte*>(values.data()));
  add_moments(values.data(), std::ssize(values),
              rows.box ? geometries_[rows.shard].walk_of(*rows.box).strides[3] : channel_stride_, moments);
}

std::vector<Moments> Inputs::moments_of_volume(size_t shard, int64_t row) const {
  if (const std::lock_guard lock(mutex_); volume_moments_.contains({shard, row}))
    return volume_moments_.at({shard, row});
  std::vector<Moments> moments;
  for (const Roi& piece : geometries_[shard].pieces(shards()[shard]))
    add_moments(geometries_[shard].rows_of(shards()[shard], {shard, row, piece}), moments);
  const std::lock_guard lock(mutex_);
  return volume_moments_[{shard, row}] = std::move(moments);
}

template <typename T>
void Inputs::standardise(const std::vector<Moments>& moments, int64_t count, int64_t channel_stride, T* values) const {
  if (!fills_with_mean_) fill(count, channel_stride, values);
  std::vector<bool> is_done(stored_channels_);
  for (size_t channel = 0; channel < kept_channels_.size(); ++channel) {
    if (is_done[kept_channels_[channel]]) continue;
    is_done[kept_channels_[channel]] = true;
    const Moments& own = moments[channels_.kept_of[channel]];
    const double mean = own.count() > 0 ? own.mean() : 0, inverse = 1 / own.usable_deviation();
    for (int64_t block = 0; block < count; block += stored_channels_ * channel_stride) {
      for (T& value : std::span(values + block + kept_channels_[channel] * channel_stride, channel_stride))
        value = fills_with_mean_ && std::isnan(value) ? 0 : static_cast<T>((scaled(value, scaling_) - mean) * inverse);
    }
  }
}

template <typename T>
void Inputs::read_checked(const Rows& rows, int64_t channel_stride, T* values) const {
  if (!standardises_) read_filled(rows, channel_stride, values);
  if constexpr (std::is_floating_point_v<T>) {
    if (standardises_) column_.read_unchecked(rows, format_.type, reinterpret_cast<std::byte*>(values));
    const int64_t each = column_.values_in(rows) / rows.count;
    for (int64_t row = 0; standardises_ && row < rows.count; ++row) {
      std::vector<Moments> moments = rows.box ? moments_of_volume(rows.shard, rows.first) : std::vector<Moments>();
      if (!rows.box) add_moments(values + row * each, each, channel_stride, moments);
      standardise(moments, each, channel_stride, values + row * each);
    }
  }
  check_values(rows, channel_stride, values);
}

template <typename T>
void Inputs::check_values(const Rows& rows, int64_t channel_stride, const T* values) const {
  const UsableValues<T> usable(transform_);
  const int64_t count = column_.values_in(rows);
  std::atomic<bool> are_usable = true;
  fork_pieces(count, sizeof(T), [&](int64_t first, int64_t length) {
    if (!usable.contain_all(values + first, length)) are_usable = false;
  });
  if (are_usable) return;
  // Channels that are left out may hold anything.
  for (int64_t block = 0; block < count; block += stored_channels_ * channel_stride) {
    for (const int64_t channel : kept_channels_) {
      const T* value = values + block + channel * channel_stride;
      if (usable.contain_all(value, channel_stride)) continue;
      while (usable.contain(*value)) ++value;
      throw unusable_value(shards()[rows.shard], rows.first + block / (count / rows.count), channel,
                           static_cast<typename UsableValues<T>::Real>(*value), transform_);
    }
  }
}

void Inputs::read(const Rows& rows, std::byte* samples) const {
  visit_element_type(format_.type, [&]<typename T>(std::type_identity<T>) {
    read_checked(rows, channel_stride_, reinterpret_cast<T*>(samples));
  });
}

InputFormat Inputs::read(const Part& part, Checked checked, std::vector<std::byte>& stored) const {
  const Geometry& geometry = geometries_[part.shard];
  const Rows rows = geometry.rows_of(shards()[part.shard], part);
  const auto [d, h, w, channel_stride] = geometry.walk_of(rows.box.value()).strides;
  InputFormat format{
      format_.type, {format_.shape.channels, part.roi.size, format_.shape.rank}, column_.values_in(rows), {d, h, w}};
  for (const int64_t channel : kept_channels_) format.channel_offsets.push_back(channel * channel_stride);
  if (stored.size() < format.sample_bytes()) stored.resize(format.sample_bytes());
  visit_element_type(format_.type, [&, stride = channel_stride]<typename T>(std::type_identity<T>) {
    auto* values = reinterpret_cast<T*>(stored.data());
    checked == Checked::yes ? read_checked(rows, stride, values) : read_filled(rows, stride, values);
  });
  return format;
}

uint64_t Inputs::hash(const Part& part, Checked checked) const {
  std::vector<std::byte> stored;
  const InputFormat format = read(part, checked, stored);
  uint64_t sum = 0;
  visit_element_type(format.type, [&]<typename T>(std::type_identity<T>) {
    for (int64_t channel = 0; channel < format.shape.channels; ++channel) {
      sum += hash_positions<typename UsableValues<T>::Real>(
          reinterpret_cast<const T*>(stored.data()) + format.channel_offsets[channel], format.strides, part.roi,
          geometries_[part.shard].shape.extent, channel);
    }
  });
  return sum;
}

void Inputs::add_to_hash(const Rows& rows, ValueHash& hash) const {
  visit_element_type(format_.type, [&]<typename T>(std::type_identity<T>) {
    std::vector<T> values(rows.count * format_.stored_elements);
    read_filled(rows, channel_stride_, values.data());
    for (size_t start = 0; start < values.size(); start += format_.stored_elements) {
      for (const int64_t offset : format_.channel_offsets) hash_channel(&values[start + offset], format_, hash);
    }
  });
}

}  // namespace hpctrain::data
