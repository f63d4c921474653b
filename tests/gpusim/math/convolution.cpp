// Each group is a GEMM over im2col patches: one row for each output position, one column for each tap and channel.
#include "tests/gpusim/math/convolution.hpp"

#include <algorithm>
#include <vector>

#include "tests/gpusim/math/matrix.hpp"

namespace gpusim {
namespace {

using std::int64_t;

constexpr int64_t patch_rows = 96;

int64_t volume(const Spatial& size) { return size[0] * size[1] * size[2]; }

Spatial coordinates(int64_t index, const Spatial& size) {
  return {index / size[2] / size[1], index / size[2] % size[1], index % size[2]};
}

/// The channels of one group at one position of one sample or filter.
Run channels_at(const Tensor& t, int64_t group, int64_t outer, int64_t position) {
  const Spatial at = coordinates(position, t.size);
  const int64_t first = outer * t.outer_stride + group * t.group_stride;
  const int64_t offset = at[0] * t.stride[0] + at[1] * t.stride[1] + at[2] * t.stride[2];
  return {t.data, t.type, first + offset, t.channel_stride, t.channels};
}

/// Calls `body(run, offset)` on runs that cover one group of one sample or filter, laid out channels last.
template <typename Body>
void for_each_run(const Tensor& t, int64_t group, int64_t outer, const Body& body) {
  const int64_t merged = t.stride[2] == t.channels * t.channel_stride ? t.size[2] : 1;
  for (int64_t position = 0; position < volume(t.size); position += merged) {
    Run run = channels_at(t, group, outer, position);
    run.count *= merged;
    body(run, position * t.channels);
  }
}

class GroupConvolution {
 public:
  GroupConvolution(const Convolution& convolution, int64_t group)
      : c_(convolution),
        group_(group),
        depth_(volume(c_.w.size) * c_.x.channels),
        x_(volume(c_.x.size) * c_.x.channels),
        y_(volume(c_.y.size) * c_.y.channels),
        patches_(patch_rows, depth_) {}

  void forward() {
    const Matrix filters = load_filters();
    Matrix transposed(depth_, c_.y.channels);
    for (int64_t k = 0; k < c_.y.channels; ++k) {
      for (int64_t j = 0; j < depth_; ++j) transposed.row(j)[k] = filters.row(k)[j];
    }
    Matrix result(patch_rows, c_.y.channels);
    for (int64_t sample = 0; sample < c_.x.outer; ++sample) {
      read(c_.x, sample, x_.data());
      for_each_tile([&](int64_t first, int64_t rows) {
        gather_patches(first, rows);
        std::fill(result.row(0), result.row(rows), 0.0F);
        multiply_add({patches_.row(0), rows, depth_, patches_.stride(), 1}, transposed, result);
        for (int64_t i = 0; i < rows; ++i) std::copy_n(result.row(i), c_.y.channels, output(first + i));
      });
      write(y_.data(), c_.y, sample);
    }
  }

  void data_gradient() {
    const Matrix filters = load_filters();
    for (int64_t sample = 0; sample < c_.x.outer; ++sample) {
      read(c_.y, sample, y_.data());
      std::fill(x_.begin(), x_.end(), 0.0F);
      for_each_tile([&](int64_t first, int64_t rows) {
        std::fill(patches_.row(0), patches_.row(rows), 0.0F);
        multiply_add({output(first), rows, c_.y.channels, c_.y.channels, 1}, filters, patches_);
        for_each_tap(first, rows, [channels = c_.x.channels](const float* patch, float* input) {
          for (int64_t i = 0; i < channels; ++i) input[i] += patch[i];
        });
      });
      write(x_.data(), c_.x, sample);
    }
  }

  void weight_gradient() {
    Matrix filters(c_.y.channels, depth_);
    for (int64_t sample = 0; sample < c_.x.outer; ++sample) {
      read(c_.x, sample, x_.data());
      read(c_.y, sample, y_.data());
      for_each_tile([&](int64_t first, int64_t rows) {
        gather_patches(first, rows);
        multiply_add({output(first), c_.y.channels, rows, 1, c_.y.channels}, patches_, filters);
      });
    }
    for (int64_t k = 0; k < c_.y.channels; ++k) write(filters.row(k), c_.w, k);
  }

 private:
  float* output(int64_t position) { return &y_[position * c_.y.channels]; }

  void read(const Tensor& t, int64_t outer, float* to) const {
    for_each_run(t, group_, outer, [&](const Run& run, int64_t offset) { load(run, to + offset); });
  }

  void write(const float* from, const Tensor& t, int64_t outer) const {
    for_each_run(t, group_, outer, [&](const Run& run, int64_t at) { blend(from + at, c_.alpha, c_.beta, run); });
  }

  Matrix load_filters() const {
    Matrix filters(c_.y.channels, depth_);
    for (int64_t k = 0; k < c_.y.channels; ++k) read(c_.w, k, filters.row(k));
    return filters;
  }

  template <typename Body>
  void for_each_tile(const Body& body) const {
    const int64_t positions = volume(c_.y.size);
    for (int64_t first = 0; first < positions; first += patch_rows) {
      body(first, std::min(patch_rows, positions - first));
    }
  }

  /// Where a tap reads along one axis, or -1 in the padding.
  int64_t source(int axis, const Spatial& out, int64_t tap) const {
    if (c_.flipped) tap = c_.w.size[axis] - 1 - tap;
    const int64_t at = out[axis] * c_.stride[axis] - c_.padding[axis] + tap * c_.dilation[axis];
    return at >= 0 && at < c_.x.size[axis] ? at : -1;
  }

  /// Calls `body(patch, input)` with the channels of each tap that is not in the padding.
  template <typename Body>
  void for_each_tap(int64_t first, int64_t rows, const Body& body) {
    const auto [depth, height, width] = c_.w.size;
    for (int64_t row = 0; row < rows; ++row) {
      const Spatial out = coordinates(first + row, c_.y.size);
      float* patch = patches_.row(row);
      for (int64_t d = 0; d < depth; ++d) {
        for (int64_t h = 0; h < height; ++h) {
          const int64_t z = source(0, out, d);
          const int64_t y = source(1, out, h);
          for (int64_t w = 0; w < width; ++w, patch += c_.x.channels) {
            const int64_t x = source(2, out, w);
            if ((z | y | x) >= 0) body(patch, &x_[((z * c_.x.size[1] + y) * c_.x.size[2] + x) * c_.x.channels]);
          }
        }
      }
    }
  }

  void gather_patches(int64_t first, int64_t rows) {
    std::fill(patches_.row(0), patches_.row(rows), 0.0F);
    for_each_tap(first, rows, [channels = c_.x.channels](float* patch, const float* input) {
      for (int64_t i = 0; i < channels; ++i) patch[i] = input[i];
    });
  }

  const Convolution& c_;
  int64_t group_;
  int64_t depth_;
  std::vector<float> x_;
  std::vector<float> y_;
  Matrix patches_;
};

}  // namespace

void convolve(const Convolution& convolution) {
  for (int64_t group = 0; group < convolution.groups; ++group) {
    GroupConvolution part(convolution, group);
    switch (convolution.direction) {
      case Direction::forward: part.forward(); break;
      case Direction::data_gradient: part.data_gradient(); break;
      case Direction::weight_gradient: part.weight_gradient(); break;
    }
  }
}

}  // namespace gpusim
