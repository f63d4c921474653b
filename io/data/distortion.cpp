#include "io/data/distortion.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/philox.hpp"
#include "core/random.hpp"

namespace hpctrain::data {
namespace {

double half_of(int64_t size) { return static_cast<double>(size - 1) / 2; }

/// Uniform on [-1, 1).
double either_way(uint32_t bits) { return 2.0 * unit_interval(bits) - 1; }

/// The Box-Muller transform.
std::array<float, 2> normal_pair(uint32_t first, uint32_t second) {
  const float radius = std::sqrt(-2 * std::log(1 - unit_interval(first)));
  const float angle = 2 * std::numbers::pi_v<float> * unit_interval(second);
  return {radius * std::cos(angle), radius * std::sin(angle)};
}

}  // namespace

Distortion::Distortion(const config::Distortions& amounts, uint64_t seed, const SampleKey& key, const Roi& crop,
                       const Extent& sample)
    : crop_(crop),
      source_(crop),
      sample_(sample),
      resamples_(amounts.resamples()),
      noise_(static_cast<float>(amounts.noise)) {
  const auto bits = random_bits(seed, RandomPurpose::distortion, key.epoch, 2 * key.sample);
  const auto more = random_bits(seed, RandomPurpose::distortion, key.epoch, 2 * key.sample + 1);
  const double angle = either_way(bits[0]) * amounts.rotate * std::numbers::pi / 180;
  sine_ = std::sin(angle);
  cosine_ = std::cos(angle);
  step_ = 1 / (1 + either_way(bits[1]) * amounts.zoom);
  gain_ = static_cast<float>(1 + either_way(bits[2]) * amounts.gain);
  noise_key_ = uint64_t{more[0]} << 32 | more[1];
  if (resamples_) {
    const double h = half_of(crop.size.h), w = half_of(crop.size.w);
    const std::array reach{half_of(crop.size.d), std::abs(cosine_) * h + std::abs(sine_) * w,
                           std::abs(sine_) * h + std::abs(cosine_) * w};
    for (int axis = 0; axis < 3; ++axis) {
      const double centre = static_cast<double>(crop.corner[axis]) + half_of(crop.size[axis]);
      source_.set_range(axis, static_cast<int64_t>(std::floor(centre - step_ * reach[axis])),
                        static_cast<int64_t>(std::ceil(centre + step_ * reach[axis])) + 1);
    }
  }
  source_ = intersection(source_, whole_roi(sample));
}

double Distortion::depth_of(int64_t d) const {
  const double half = half_of(crop_.size.d);
  return static_cast<double>(crop_.corner.d) + half + step_ * (static_cast<double>(d) - half);
}

std::pair<double, double> Distortion::in_plane(int64_t h, int64_t w) const {
  const double y = step_ * (static_cast<double>(h) - half_of(crop_.size.h));
  const double x = step_ * (static_cast<double>(w) - half_of(crop_.size.w));
  return {static_cast<double>(crop_.corner.h) + half_of(crop_.size.h) + cosine_ * y - sine_ * x,
          static_cast<double>(crop_.corner.w) + half_of(crop_.size.w) + sine_ * y + cosine_ * x};
}

Distortion::Tap Distortion::tap_at(int axis, double coordinate, int64_t stride) const {
  if (coordinate < -0.5 || coordinate >= static_cast<double>(sample_[axis]) - 0.5) return {};
  const int64_t last = source_.size[axis] - 1;
  const double place = std::clamp<double>(coordinate - static_cast<double>(source_.corner[axis]), 0, last);
  const auto low = static_cast<int64_t>(place);
  return {low * stride, std::min(low + 1, last) * stride, static_cast<float>(place - static_cast<double>(low)), true};
}

// A line's taps in the plane serve every channel and depth.
template <typename T>
void Distortion::resample(const T* source, Strides from, int64_t channels, T padding, T* crop, Strides to) const {
  const Extent& size = crop_.size;
  const int64_t line_stride = source_.size.w * from.position;
  std::vector<std::pair<Tap, Tap>> taps(size.w);
  for (int64_t h = 0; h < size.h; ++h) {
    for (int64_t w = 0; w < size.w; ++w) {
      const auto [y, x] = in_plane(h, w);
      taps[w] = {tap_at(1, y, line_stride), tap_at(2, x, from.position)};
    }
    for (int64_t line = 0; line < channels * size.d; ++line) {
      const int64_t channel = line / size.d, d = line % size.d;
      const Tap z = tap_at(0, depth_of(d), source_.size.h * line_stride);
      const T* values = source + channel * from.channel;
      T* out = crop + channel * to.channel + (d * size.h + h) * size.w * to.position;
      for (int64_t w = 0; w < size.w; ++w) {
        const auto& [y, x] = taps[w];
        T& value = out[w * to.position];
        if (!z.is_inside || !y.is_inside || !x.is_inside) {
          value = padding;
        } else if constexpr (std::is_integral_v<T>) {
          value = values[z.nearest() + y.nearest() + x.nearest()];
        } else {
          const auto between = [](const Tap& tap, const auto& at) {
            const float low = at(tap.low);
            return tap.weight == 0 ? low : low + tap.weight * (at(tap.high) - low);
          };
          const std::pair<Tap, Tap>& plane = taps[w];
          value = between(z, [&](int64_t a) {
            return between(plane.first, [&](int64_t b) {
              return between(plane.second, [&](int64_t c) { return values[a + b + c]; });
            });
          });
        }
      }
    }
  }
}

template <typename T>
void Distortion::take(const T* source, Strides from, int64_t channels, T padding, T* crop, Strides to) const {
  if (resamples_ && source_.size.volume() > 0) return resample(source, from, channels, padding, crop, to);
  std::fill_n(crop, channels * crop_.size.volume(), padding);
  // With channels last a line holds all of them.
  for (int64_t channel = 0; channel < channels / from.position; ++channel) {
    for_each_line(source_, [&](int64_t d, int64_t h) {
      std::copy_n(source + channel * from.channel + source_.index_of(d, h, source_.corner.w) * from.position,
                  source_.size.w * from.position,
                  crop + channel * to.channel + crop_.index_of(d, h, source_.corner.w) * to.position);
    });
  }
}

void Distortion::take_input(const float* source, int64_t channels, float* crop) const {
  // With noise, NaN marks the padding until `change_values` has passed over it.
  const float padding = noise_ > 0 ? std::numeric_limits<float>::quiet_NaN() : 0;
  take(source, {source_.size.volume(), 1}, channels, padding, crop, {crop_.size.volume(), 1});
}

void Distortion::take_target(TargetKind kind, const std::byte* source, int64_t words, std::byte* crop) const {
  const auto take_as = [&]<typename T>(T padding) {
    take(reinterpret_cast<const T*>(source), {1, words}, words, padding, reinterpret_cast<T*>(crop), {1, words});
  };
  if (kind == TargetKind::labels) return take_as(ignored_label);
  take_as(std::numeric_limits<float>::quiet_NaN());
}

void Distortion::change_values(float* crop, int64_t count) const {
  if (gain_ != 1) std::for_each(crop, crop + count, [this](float& value) { value *= gain_; });
  for (int64_t first = 0; first < count && noise_ > 0; first += 4) {
    const PhiloxWords bits = philox(noise_key_, first / 4, first >> 34, 0, 0);
    const std::array pairs{normal_pair(bits.words[0], bits.words[1]), normal_pair(bits.words[2], bits.words[3])};
    for (int64_t at = 0; at < std::min<int64_t>(4, count - first); ++at)
      crop[first + at] = std::isnan(crop[first + at]) ? 0 : crop[first + at] + noise_ * pairs[at / 2][at % 2];
  }
}

}  // namespace hpctrain::data
