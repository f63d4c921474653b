#include <array>
#include <utility>

#include "models/backends/cpu/device/float_vector.hpp"
#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/ops/window_sum.hpp"

namespace hpctrain::models::cpu {
namespace {

/// This implements both SumWindows and SpreadWindows: each position of `to` is `factor` times the sum over a box of
/// `from`.
struct BoxSums {
  struct Range {
    int64_t begin, end;
  };
  using Box = std::array<Range, 3>;

  /// Returns the box's range along `axis`, for the positions that have `index` there. It may be empty.
  Range side(int axis, int64_t index) const {
    const int64_t kernel = window.kernel[axis], stride = window.stride[axis], padding = window.padding_before[axis];
    const Range range = spreads ? Range{(index + padding - kernel + stride) / stride, (index + padding) / stride + 1}
                                : Range{index * stride - padding, index * stride - padding + kernel};
    return {std::max<int64_t>(range.begin, 0), std::min(range.end, from_shape.extent[axis])};
  }

  bool spreads;
  SlidingWindow window;
  float factor;
  Shape from_shape, to_shape;
  Buffer from, to;
};

/// Writes consecutive elements. It rounds them in batches, as only a long loop does that fast.
template <typename T>
class Writer {
 public:
  Writer(T* to, float* batch) : to_(to), batch_(batch) {}

  static constexpr int batch_size = 512;

  template <int width>
  void add(const FloatVector<width>& values) {
    if constexpr (std::is_same_v<T, float>) {
      values.store(std::exchange(to_, to_ + width));
    } else {
      if (waiting_ + width > batch_size) flush();
      values.store(batch_ + std::exchange(waiting_, waiting_ + width));
    }
  }

  void flush() {
    convert(batch_, to_, waiting_);
    to_ += std::exchange(waiting_, 0);
  }

 private:
  T* to_;
  float* batch_;
  int64_t waiting_ = 0;
};

template <typename T>
class BoxSummer final : public Operator {
 public:
  explicit BoxSummer(const BoxSums& sums) : sums_(sums) {}

  void run(const Pass& pass, const Addresses& buffers, std::byte* /*workspace*/) override {
    const T* from = buffers.of<const T>(sums_.from);
    T* to = buffers.of<T>(sums_.to);
    const int64_t positions = pass.samples * sums_.to_shape.positions();
    const int64_t block = items_in_task(sums_.to_shape.channels * (sums_.spreads ? 1 : sums_.window.kernel.volume()));
    for_each_task(ceil_div(positions, block), [&](int64_t task) {
      vectorised(
          [&](auto lanes) { sum_boxes<lanes>(from, task * block, std::min(positions, (task + 1) * block), to); });
    });
  }

 private:
  template <int lanes>
  void sum_boxes(const T* from, int64_t position, int64_t end, T* to) const {
    const BoxSums sums = sums_;  // The compiler knows that no store can change a local copy.
    const Extent& extent = sums.to_shape.extent;
    const int64_t channels = sums.to_shape.channels;
    alignas(64) std::array<float, Writer<T>::batch_size> batch;
    Writer<T> out(to + position * channels, batch.data());
    while (position < end) {
      const int64_t row = position / extent.w, plane = row / extent.h;
      const T* sample = from + plane / extent.d * sums.from_shape.elements();
      BoxSums::Box box{sums.side(0, plane % extent.d), sums.side(1, row % extent.h)};
      for (int64_t w = position % extent.w; w < extent.w && position < end; ++w, ++position) {
        box[2] = sums.side(2, w);
        int64_t c = 0;
        for (; c + lanes <= channels; c += lanes) out.add(sum_box<lanes>(sums, box, sample + c));
        for (; c + 4 <= channels; c += 4) out.add(sum_box<4>(sums, box, sample + c));
        for (; c < channels; ++c) out.add(sum_box<1>(sums, box, sample + c));
      }
    }
    out.flush();
  }

  template <int width>
  static FloatVector<width> sum_box(const BoxSums& sums, const BoxSums::Box& box, const T* from) {
    const Shape& shape = sums.from_shape;
    FloatVector<width> sum{};
    for (int64_t d = box[0].begin; d < box[0].end; ++d) {
      for (int64_t h = box[1].begin; h < box[1].end; ++h) {
        const T* row = from + (d * shape.extent.h + h) * shape.extent.w * shape.channels;
        for (int64_t w = box[2].begin; w < box[2].end; ++w)
          sum = sum + FloatVector<width>::load(row + w * shape.channels);
      }
    }
    return sum * sums.factor;
  }

  BoxSums sums_;
};

}  // namespace

OperatorPointer operator_for(const SumWindows& step, const OperatorOptions& options) {
  const auto& [input, output, window] = step.geometry;
  return make_typed<BoxSummer>(options.precision, BoxSums{false, window, step.factor, input, output, step.x, step.y});
}

OperatorPointer operator_for(const SpreadWindows& step, const OperatorOptions& options) {
  const auto& [input, output, window] = step.geometry;
  return make_typed<BoxSummer>(options.precision, BoxSums{true, window, step.factor, output, input, step.dy, step.dx});
}

}  // namespace hpctrain::models::cpu
