#include "io/data/normalise.hpp"

#include <cmath>

#include "core/roi.hpp"

namespace hpctrain::data {
namespace {

template <typename T>
void normalise_channel(const InputFormat& format, const InputTransform& transform, size_t channel, const T* stored,
                       float* values) {
  using Real = std::conditional_t<sizeof(T) <= 2 || std::is_same_v<T, float>, float, double>;
  const auto pick = [&](const std::vector<double>& all) { return all[all.size() > 1 ? channel : 0]; };
  const auto scale = static_cast<Real>(transform.scale);
  const auto mean = static_cast<Real>(pick(transform.mean));
  const auto inverse_std = static_cast<Real>(1 / pick(transform.std));
  const int64_t length = format.shape.extent.w;
  const auto write_lines = [&](auto function, auto stride) {
    for_each_line(whole_roi(format.shape.extent), [&](int64_t d, int64_t h) {
      const T* __restrict line = stored + d * format.strides.d + h * format.strides.h;
      float* __restrict out = values + (d * format.shape.extent.h + h) * length;
      for (int64_t w = 0; w < length; ++w)
        out[w] = static_cast<float>((function(static_cast<Real>(line[w * stride]) * scale) - mean) * inverse_std);
    });
  };
  switch (transform.function) {
    case InputFunction::log1p: return write_lines([](Real x) { return std::log1p(x); }, format.strides.w);
    case InputFunction::none: break;
  }
  // A constant stride lets the loop vectorise.
  if (format.strides.w == 1) return write_lines(std::identity(), std::integral_constant<int64_t, 1>());
  write_lines(std::identity(), format.strides.w);
}

}  // namespace

InputFormat normalised_format(const Shape& shape) {
  const Extent& extent = shape.extent;
  InputFormat format{ElementType::float32, shape, shape.elements(), {extent.h * extent.w, extent.w, 1}, {}, true};
  for (int64_t channel = 0; channel < shape.channels; ++channel)
    format.channel_offsets.push_back(channel * shape.positions());
  return format;
}

void normalise(const InputFormat& format, const InputTransform& transform, const std::byte* stored, float* values) {
  visit_element_type(format.type, [&]<typename T>(std::type_identity<T>) {
    for (size_t channel = 0; channel < format.channel_offsets.size(); ++channel) {
      normalise_channel(format, transform, channel,
                        reinterpret_cast<const T*>(stored) + format.channel_offsets[channel],
                        values + channel * format.shape.positions());
    }
  });
}

}  // namespace hpctrain::data
