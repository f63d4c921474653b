#include "models/backends/cpu/conv/winograd_tiles.hpp"

#include "models/backends/cpu/device/lanes.hpp"
#include "models/backends/cpu/device/parallel.hpp"

namespace hpctrain::models::cpu::winograd {
namespace {

template <typename Value, int size>
using Square = std::array<std::array<Value, size>, size>;

/// Calls `body(row, column)`, unrolled so that a Square can live in registers.
template <int size, typename Body>
void for_each_cell(const Body& body) {
#pragma GCC unroll 16
  for (int cell = 0; cell < size * size; ++cell) body(cell / size, cell % size);
}

template <typename Vector, size_t size>
void store_transformed(const std::array<std::array<Vector, size>, size>& values, float* first, int64_t pitch) {
  const Square<Vector, 4> transformed_tile = along_both_axes(values, ForwardTransform{});
  for_each_cell<4>(
      [&](int row, int column) { transformed_tile[row][column].store(first + (4 * row + column) * pitch); });
}

template <typename Vector, typename Transform>
auto load_transformed(const float* first, int64_t pitch, const Transform& transform) {
  Square<Vector, 4> transformed_tile;
  for_each_cell<4>(
      [&](int row, int column) { transformed_tile[row][column] = Vector::load(first + (4 * row + column) * pitch); });
  return along_both_axes(transformed_tile, transform);
}

/// Where the channels of each of a tile's positions start, as a plane and an offset in it.
template <int size, typename T>
struct TilePlaces {
  static constexpr int64_t outside = -1;

  TilePlaces(const TiledImage& image, bool deep, T* values, int64_t tile)
      : tile_row_bytes(2 * image.shape.extent.w * image.shape.channels * sizeof(T)) {
    const Extent& extent = image.shape.extent;
    const int64_t tile_row = tile / image.tiles.w;
    const int64_t tile_plane = tile_row / image.tiles.h;
    const int64_t sample = tile_plane / image.tiles.d;
    const int64_t front = tile_plane % image.tiles.d * (deep ? 2 : 1) - image.margin.d;
    const int64_t top = tile_row % image.tiles.h * 2 - image.margin.h;
    const int64_t left = tile % image.tiles.w * 2 - image.margin.w;
    for (int64_t d = front; d < front + (deep ? size : 1); ++d) {
      if (d < 0 || d >= extent.d) continue;
      planes[d - front] = values + (sample * extent.d + d) * extent.h * extent.w * image.shape.channels;
    }
    for_each_cell<size>([&](int row, int column) {
      const int64_t h = top + row;
      const int64_t w = left + column;
      const bool inside = h >= 0 && h < extent.h && w >= 0 && w < extent.w;
      offsets[row][column] = inside ? (h * extent.w + w) * image.shape.channels : outside;
    });
  }

  /// Calls `use(row, column, channels)` for the plane's positions inside the image.
  template <typename Use>
  void for_each_inside(int plane, const Use& use) const {
    T* const start = planes[plane];
    if (!start) return;
    for_each_cell<size>([&](int row, int column) {
      if (offsets[row][column] != outside) use(row, column, start + offsets[row][column]);
    });
  }

  /// Prefetches for the next row of tiles. The hardware prefetcher misses it, as the GEMMs come between.
  void prefetch_below(T* value) const {
    // This address may be beyond the tensor.
    const uintptr_t below = reinterpret_cast<uintptr_t>(value) + tile_row_bytes;
    __builtin_prefetch(reinterpret_cast<const void*>(below), 0, /*locality=*/2);  // NOLINT(performance-no-int-to-ptr)
  }

  size_t tile_row_bytes;
  std::array<T*, size> planes{};  ///< null outside the image
  Square<int64_t, size> offsets;
};

/// One tap's weights between a panel of input channels and one of output channels.
template <int width>
struct alignas(64) TapBlock : std::array<float, width * width> {
  /// It interleaves the two halves once for each bit of a row's number, which vectorises.
  void transpose() {
    constexpr int half = width * width / 2;
    for (int bit = 1; bit < width; bit *= 2) {
      const TapBlock old = *this;
      for (int i = 0; i < half; ++i) {
        (*this)[2 * i] = old[i];
        (*this)[2 * i + 1] = old[half + i];
      }
    }
  }
};

/// The channels that a panel has.
template <int width>
int channels_in(int64_t panel, const Shape& shape) {
  return static_cast<int>(std::min<int64_t>(width, shape.channels - panel * width));
}

/// Calls `use(coefficient, weight, value, lanes)` for each register of a TapBlock that holds weights, in each depth
/// plane of the filter that contributes to this plane of the transform. `weight` is the index of its first weight, and
/// `value` its index in the block.
template <int width, typename Use>
void for_each_weight_row(const ConvGeometry& conv, int64_t input_panel, int64_t output_panel, int plane, int tap,
                         bool reversed, const Use& use) {
  const int64_t taps = conv.window.kernel.volume();
  const int64_t channels = conv.input.channels;
  for (int64_t at = tap; at < taps; at += 9) {
    const float coefficient = taps == 9 ? 1 : filter_coefficients[plane][at / 9];
    if (coefficient == 0) continue;
    const int64_t first =
        (output_panel * width * taps + (reversed ? taps - 1 - at : at)) * channels + input_panel * width;
    for (int output = 0; output < channels_in<width>(output_panel, conv.output); ++output) {
      Lanes<width / 2>{}.for_each_part(channels_in<width>(input_panel, conv.input), [&](int64_t lane, auto part) {
        use(coefficient, first + output * taps * channels + lane, output * width + lane, part);
      });
    }
  }
}

/// Calls `body(lanes, input_panel, output_panel)`, vectorised and in parallel. Threads divide the panels of the
/// transformed filters.
template <typename Body>
void for_each_filter_block(const ConvGeometry& conv, bool rows_are_outputs, const Body& body) {
  const int64_t rows = ceil_div((rows_are_outputs ? conv.output : conv.input).channels, panel_width());
  const int64_t panels = ceil_div((rows_are_outputs ? conv.input : conv.output).channels, panel_width());
  for_each_task(panels * rows, [&](int64_t task) {
    const int64_t row = task % rows;
    const int64_t panel = task / rows;
    vectorised([&](auto lanes) { body(lanes, rows_are_outputs ? panel : row, rows_are_outputs ? row : panel); });
  });
}

}  // namespace

std::vector<int64_t> TransformedLayout::row_offsets() const {
  std::vector<int64_t> offsets(rows_);
  for (int64_t row = 0; row < rows_; ++row) offsets[row] = offset(0, 0, row);
  return offsets;
}

std::vector<int64_t> TransformedLayout::channel_offsets() const {
  std::vector<int64_t> offsets(channels_);
  for (int64_t c = 0; c < channels_; ++c) offsets[c] = offset(0, c / width_) + c % width_;
  return offsets;
}

template <int size, typename T>
void transform_input(const TiledImage& image, const T* values, Range tiles, Range panels,
                     const TransformedLayout& layout, float* transformed) {
  vectorised([=]<int lanes>(std::integral_constant<int, lanes>) {
    using Vector = FloatVector<lanes>;
    const bool deep = layout.planes() > 1;
    const int64_t length = std::min(image.shape.channels, panels.end * 2 * lanes) - panels.begin * 2 * lanes;
    for (int64_t tile = 0; tile < tiles.size(); ++tile) {
      const TilePlaces<size, const T> places(image, deep, values, tiles.begin + tile);
      for (int plane = 0; plane < layout.planes(); ++plane) {
        Lanes<lanes>{}.for_each_part(length, [&](int64_t channel, Lanes<lanes> used) {
          const int64_t part = 2 * panels.begin + channel / lanes;
          Square<Vector, size> patch;
          for_each_cell<size>([&](int row, int column) { patch[row][column] = Vector{}; });
          for (int i = 0; i < (deep ? 2 : 1); ++i) {
            const float coefficient = (size == 4 ? patch_coefficients : tile_coefficients)[plane][i];
            places.for_each_inside(size == 4 ? patch_planes[plane][i] : i, [&](int row, int column, const T* channels) {
              patch[row][column] = patch[row][column] + Vector{used.load(channels + part * lanes)} * coefficient;
              if (row >= size - 2 && column >= size - 2) places.prefetch_below(channels + part * lanes);
            });
          }
          store_transformed(patch,
                            transformed + layout.offset(plane * components, part >> 1, tile) + (part & 1) * lanes,
                            layout.component_pitch());
        });
      }
    }
  });
}

template <typename T>
void transform_output(const TransformedLayout& layout, const float* transformed, Range tiles, Range panels,
                      const TiledImage& image, T* values) {
  vectorised([=]<int lanes>(std::integral_constant<int, lanes>) {
    using Vector = FloatVector<lanes>;
    const bool deep = layout.planes() > 1;
    const int64_t length = std::min(image.shape.channels, panels.end * 2 * lanes) - panels.begin * 2 * lanes;
    for (int64_t tile = 0; tile < tiles.size(); ++tile) {
      const TilePlaces<2, T> places(image, deep, values, tiles.begin + tile);
      Lanes<lanes>{}.for_each_part(length, [&](int64_t channel, Lanes<lanes> used) {
        const int64_t part = 2 * panels.begin + channel / lanes;
        Square<Vector, 2> front{}, back{};
        for (int plane = 0; plane < layout.planes(); ++plane) {
          const auto result = load_transformed<Vector>(
              transformed + layout.offset(plane * components, part >> 1, tile) + (part & 1) * lanes,
              layout.component_pitch(), OutputTransform{});
          for_each_cell<2>([&](int row, int column) {
            front[row][column] = front[row][column] + result[row][column] * tile_coefficients[plane][0];
            back[row][column] = back[row][column] + result[row][column] * tile_coefficients[plane][1];
          });
        }
        const auto store = [&](int plane, const Square<Vector, 2>& square) {
          places.for_each_inside(plane, [&](int row, int column, T* channels) {
            used.store(channels + part * lanes, square[row][column].values);
            places.prefetch_below(channels + part * lanes);
          });
        };
        store(0, front);
        store(1, back);
      });
    }
  });
}

template <typename T>
void transform_filters(const ConvGeometry& conv, const T* weights, bool reversed, const TransformedLayout& layout,
                       float* transformed) {
  for_each_filter_block(
      conv, reversed, [&]<int lanes>(std::integral_constant<int, lanes>, int64_t input_panel, int64_t output_panel) {
        using Vector = FloatVector<lanes>;
        constexpr int width = 2 * lanes;
        for (int plane = 0; plane < layout.planes(); ++plane) {
          std::array<TapBlock<width>, 9> blocks{};
          for (int tap = 0; tap < 9; ++tap) {
            for_each_weight_row<width>(
                conv, input_panel, output_panel, plane, tap, reversed,
                [&](float coefficient, int64_t weight, int64_t value, Lanes<lanes> used) {
                  float* place = &blocks[tap][value];
                  (Vector::load(place) + Vector{used.load(weights + weight)} * coefficient).store(place);
                });
            if (!reversed) blocks[tap].transpose();
          }
          float* first =
              transformed + (reversed ? layout.offset(plane * components, input_panel, output_panel * width)
                                      : layout.offset(plane * components, output_panel, input_panel * width));
          for (int at = 0; at < width * width; at += lanes) {
            Square<Vector, 3> kernel;
            for_each_cell<3>(
                [&](int row, int column) { kernel[row][column] = Vector::load(&blocks[3 * row + column][at]); });
            store_transformed(kernel, first + at, layout.component_pitch());
          }
        }
      });
}

void add_filter_gradients(const TransformedLayout& layout, const float* transformed, const ConvGeometry& conv,
                          float* dweights) {
  for_each_filter_block(
      conv, /*rows_are_outputs=*/true,
      [&]<int lanes>(std::integral_constant<int, lanes>, int64_t input_panel, int64_t output_panel) {
        using Vector = FloatVector<lanes>;
        constexpr int width = 2 * lanes;
        for (int plane = 0; plane < layout.planes(); ++plane) {
          std::array<TapBlock<width>, 9> blocks;
          const float* first = transformed + layout.offset(plane * components, input_panel, output_panel * width);
          for (int at = 0; at < width * width; at += lanes) {
            const auto kernel =
                load_transformed<Vector>(first + at, layout.component_pitch(), FilterGradientTransform{});
            for_each_cell<3>([&](int row, int column) { kernel[row][column].store(&blocks[3 * row + column][at]); });
          }
          for (int tap = 0; tap < 9; ++tap) {
            for_each_weight_row<width>(
                conv, input_panel, output_panel, plane, tap, /*reversed=*/false,
                [&](float coefficient, int64_t weight, int64_t value, Lanes<lanes> used) {
                  used.store(dweights + weight,
                             used.load(dweights + weight) + Vector::load(&blocks[tap][value]).values * coefficient);
                });
          }
        }
      });
}

template void transform_input<2>(const TiledImage&, const float*, Range, Range, const TransformedLayout&, float*);
template void transform_input<4>(const TiledImage&, const float*, Range, Range, const TransformedLayout&, float*);
template void transform_input<2>(const TiledImage&, const BFloat16*, Range, Range, const TransformedLayout&, float*);
template void transform_input<4>(const TiledImage&, const BFloat16*, Range, Range, const TransformedLayout&, float*);
template void transform_output(const TransformedLayout&, const float*, Range, Range, const TiledImage&, float*);
template void transform_output(const TransformedLayout&, const float*, Range, Range, const TiledImage&, BFloat16*);
template void transform_filters(const ConvGeometry&, const float*, bool, const TransformedLayout&, float*);
template void transform_filters(const ConvGeometry&, const BFloat16*, bool, const TransformedLayout&, float*);

}  // namespace hpctrain::models::cpu::winograd
