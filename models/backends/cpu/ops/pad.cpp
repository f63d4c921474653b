#include "models/ops/pad.hpp"

#include "models/backends/as_operator.hpp"
#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"

namespace hpctrain::models::cpu {
namespace {

/// Calls `visit(sample, d, h, w, place)` for each position of a pass, where `place` is that of its first channel.
template <typename Visit>
void for_each_position(const Pass& pass, const Shape& shape, const Visit& visit) {
  const Extent& extent = shape.extent;
  for_each_block(pass.samples * extent.d * extent.h, items_in_task(extent.w * shape.channels),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t line = begin; line < end; ++line) {
                     const int64_t plane = line / extent.h, sample = plane / extent.d;
                     for (int64_t w = 0; w < extent.w; ++w)
                       visit(sample, plane % extent.d, line % extent.h, w, (line * extent.w + w) * shape.channels);
                   }
                 });
}

template <typename T>
void pad(const Pass& pass, const Padding& padding, const T* x, T* y) {
  const int64_t channels = padding.plain.channels;
  for_each_position(pass, padding.padded, [&](int64_t sample, int64_t d, int64_t h, int64_t w, int64_t place) {
    const int64_t source = padding.source(d, h, w);
    if (source < 0) return static_cast<void>(std::fill_n(y + place, channels, T(0.0F)));
    std::copy_n(x + sample * padding.plain.elements() + source * channels, channels, y + place);
  });
}

template <typename T>
void add_up_copies(const Pass& pass, const Padding& padding, const T* dy, T* dx) {
  constexpr int64_t strip = 64;
  const int64_t channels = padding.plain.channels;
  for_each_position(pass, padding.plain, [&](int64_t sample, int64_t d, int64_t h, int64_t w, int64_t place) {
    for (int64_t first = 0; first < channels; first += strip) {
      const int64_t count = std::min(strip, channels - first);
      float sums[strip]{};
      padding.for_each_copy(d, h, w, [&](int64_t position) {
        const T* terms = dy + sample * padding.padded.elements() + position * channels + first;
        for (int64_t c = 0; c < count; ++c) sums[c] += static_cast<float>(terms[c]);
      });
      for (int64_t c = 0; c < count; ++c) dx[place + first + c] = static_cast<T>(sums[c]);
    }
  });
}

}  // namespace

OperatorPointer operator_for(const PadForward& step, const OperatorOptions& options) {
  return as_operator(0, [step, precision = options.precision](const Pass& pass, const Addresses& at, std::byte*) {
    visit_cpu_precision(precision, [&]<typename T>(std::type_identity<T>) {
      pad(pass, step.padding, at.of<const T>(step.x), at.of<T>(step.y));
    });
  });
}

OperatorPointer operator_for(const PadBackward& step, const OperatorOptions& options) {
  return as_operator(0, [step, precision = options.precision](const Pass& pass, const Addresses& at, std::byte*) {
    visit_cpu_precision(precision, [&]<typename T>(std::type_identity<T>) {
      add_up_copies(pass, step.padding, at.of<const T>(step.dy), at.of<T>(step.dx));
    });
  });
}

}  // namespace hpctrain::models::cpu
