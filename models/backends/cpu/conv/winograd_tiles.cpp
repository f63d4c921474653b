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

/// Walks over consecutive tiles of `size` positions each way, and knows where their channels lie.
template <int size, typename T>
class TileCursor {
 public:
  TileCursor(const TiledImage& image, T* values, int64_t tile)
      : image_(image),
        values_(values),
        column_pitch_(image.shape.channels),
        row_pitch_(image.shape.extent.w * column_pitch_),
        tile_row_(tile / image.tiles.w),
        tile_column_(tile % image.tiles.w) {
    find_row();
  }

  void advance() {
    if (++tile_column_ < image_.tiles.w) return;
    tile_column_ = 0;
    ++tile_row_;
    find_row();
  }

  /// Calls `use(row, column, channels)` for the positions of one plane that lie inside the image.
  template <typename Use>
  void for_each_inside(int plane, const Use& use) const {
    const Extent& extent = image_.shape.extent;
    const int64_t left = 2 * tile_column_ - image_.margin.w;
    if (!is_within(front_ + plane, extent.d)) return;
    const int64_t corner = row_start_ + plane * extent.h * row_pitch_ + left * column_pitch_;
#pragma GCC unroll 4
    for (int row = 0; row < size; ++row) {
      if (!is_within(top_ + row, extent.h)) [[unlikely]]
        continue;
#pragma GCC unroll 4
      for (int column = 0; column < size; ++column) {
        if (is_within(left + column, extent.w)) [[likely]]
          use(row, column, values_ + (corner + row * row_pitch_ + column * column_pitch_));
      }
    }
  }

  /// Returns the first position of a plane, if that lies wholly inside the image.
  T* whole_plane(int plane) const {
    const Extent& extent = image_.shape.extent;
    const int64_t left = 2 * tile_column_ - image_.margin.w;
    const bool is_whole =
        has_whole_rows_ && left >= 0 && left + size <= extent.w && is_within(front_ + plane, extent.d);
    return is_whole ? values_ + (row_start_ + plane * extent.h * row_pitch_ + left * column_pitch_) : nullptr;
  }
  int64_t offset(int row, int column) const { return row * row_pitch_ + column * column_pitch_; }

  /// Prefetches for the next row of tiles. The hardware prefetcher misses it, as the GEMMs come between.
  void prefetch_below(T* value) const {
    // This address may be beyond the tensor.
    const uintptr_t below = reinterpret_cast<uintptr_t>(value) + 2 * row_pitch_ * sizeof(T);
    __builtin_prefetch(reinterpret_cast<const void*>(below), 0, /*locality=*/2);  // NOLINT(performance-no-int-to-ptr)
  }

 private:
  static bool is_within(int64_t index, int64_t length) {
    return static_cast<uint64_t>(index) < static_cast<uint64_t>(length);
  }

  void find_row() {
    const Extent& extent = image_.shape.extent;
    const int64_t tile_plane = tile_row_ / image_.tiles.h;
    front_ = tile_plane % image_.tiles.d * (image_.is_deep ? 2 : 1) - image_.margin.d;
    top_ = tile_row_ % image_.tiles.h * 2 - image_.margin.h;
    row_start_ = ((tile_plane / image_.tiles.d * extent.d + front_) * extent.h + top_) * row_pitch_;
    has_whole_rows_ = top_ >= 0 && top_ + size <= extent.h;
  }

  TiledImage image_;
  T* values_;
  int64_t column_pitch_, row_pitch_, tile_row_, tile_column_;
  int64_t front_ = 0, top_ = 0, row_start_ = 0;
  bool has_whole_rows_ = false;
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

/// A panel of input channels and one of output channels, of one of the FilterParts.
struct FilterBlock {
  int64_t part, input_panel, output_panel;
};

/// Calls `use(coefficient, weight, value, lanes)` for each register of a TapBlock that holds weights, in each depth
/// plane of the filter that contributes to this plane of the transform. `weight` is the index of its first weight, and
/// `value` its index in the block.
template <int width, typename Use>
void for_each_weight_row(const ConvGeometry& conv, const FilterBlock& block, int plane, int tap, bool reversed,
                         const Use& use) {
  const int64_t input_panel = block.input_panel, output_panel = block.output_panel;
  const int64_t taps = conv.window.kernel.volume();
  const int64_t channels = conv.input.channels;
  const int inputs = channels_in<width>(input_panel, conv.input),
            outputs = channels_in<width>(output_panel, conv.output);
  const bool deep = planes_of(conv) > 1;
  for (int depth = 0; depth < (deep ? 3 : 1); ++depth) {
    const float coefficient = deep ? filter_coefficients[plane][depth] : 1;
    const std::optional<int64_t> at = FilterParts(conv.window.kernel).tap(block.part, {depth, tap / 3, tap % 3});
    if (coefficient == 0 || !at) continue;
    const int64_t first =
        (output_panel * width * taps + (reversed ? taps - 1 - *at : *at)) * channels + input_panel * width;
    Lanes<width / 2>{}.for_each_part(inputs, [&](int64_t lane, auto used) {
#pragma GCC unroll 4
      for (int output = 0; output < outputs; ++output)
        use(coefficient, first + output * taps * channels + lane, output * width + lane, used);
    });
  }
}

/// Calls `body(lanes, block, offset, floats)`, vectorised and in parallel, where the last two give the block's place in
/// a component of `layout`. Threads divide the panels of the transformed filters.
template <typename Body>
void for_each_filter_block(const ConvGeometry& conv, bool rows_are_outputs, const TransformedLayout& layout,
                           const Body& body) {
  const int64_t width = panel_width(), channels = (rows_are_outputs ? conv.output : conv.input).channels;
  const int64_t rows = ceil_div(channels, width), parts = FilterParts(conv.window.kernel).size();
  for_each_task(layout.panels() * parts * rows, [&](int64_t task) {
    const int64_t row = task % rows, part = task / rows % parts, panel = task / rows / parts;
    const FilterBlock block{part, rows_are_outputs ? panel : row, rows_are_outputs ? row : panel};
    vectorised([&](auto lanes) {
      body(lanes, block, layout.offset(0, panel, part * channels + row * width),
           std::min(width, channels - row * width) * width);
    });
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
void transform_input(const TiledImage& image, const T* values, Range tiles, int plane, Range panels,
                     const TransformedLayout& layout, float* transformed) {
  // A plane of the transform is a sum of two of the image's, or in 2-D just the first.
  const std::array<int, 2> terms = size == 4 ? patch_planes[plane] : std::array{0, 1};
  const std::array<float, 2> factors = (size == 4 ? patch_coefficients : tile_coefficients)[plane];
  vectorised([=]<int lanes>(std::integral_constant<int, lanes>) {
    using Vector = FloatVector<lanes>;
    const int64_t first = panels.begin * 2 * lanes,
                  length = std::min(image.shape.channels, panels.end * 2 * lanes) - first;
    const int64_t pitch = layout.component_pitch();
    TileCursor<size, const T> cursor(image, values + first, tiles.begin);
    for (int64_t tile = 0; tile < tiles.size(); ++tile, cursor.advance()) {
      const T *near = cursor.whole_plane(terms[0]), *far = image.is_deep ? cursor.whole_plane(terms[1]) : near;
      Lanes<lanes>{}.for_each_part(length, [&](int64_t channel, Lanes<lanes> used) {
        const auto load = [&](int row, int column, const T* from) {
          if (row >= size - 2 && column >= size - 2) cursor.prefetch_below(from + channel);
          return Vector{used.load(from + channel)};
        };
        const auto load_at = [&](const T* start, int row, int column) {
          return load(row, column, start + cursor.offset(row, column));
        };
        Square<Vector, size> patch;
        if (near && !image.is_deep) {
          for_each_cell<size>([&](int row, int column) { patch[row][column] = load_at(near, row, column); });
        } else if (near && far) {
          for_each_cell<size>([&](int row, int column) {
            patch[row][column] = load_at(near, row, column) * factors[0] + load_at(far, row, column) * factors[1];
          });
        } else {
          for_each_cell<size>([&](int row, int column) { patch[row][column] = Vector{}; });
          for (int i = 0; i < (image.is_deep ? 2 : 1); ++i) {
            cursor.for_each_inside(terms[i], [&](int row, int column, const T* from) {
              patch[row][column] = patch[row][column] + load(row, column, from) * factors[i];
            });
          }
        }
        const int64_t part = 2 * panels.begin + channel / lanes;
        store_transformed(patch, transformed + layout.offset(0, part >> 1, tile) + (part & 1) * lanes, pitch);
      });
    }
  });
}

template <typename T>
void transform_output(const TransformedLayout& layout, const float* transformed, Range tiles, Range panels,
                      const TiledImage& image, T* values) {
  vectorised([=]<int lanes>(std::integral_constant<int, lanes>) {
    using Vector = FloatVector<lanes>;
    const int64_t length = std::min(image.shape.channels, panels.end * 2 * lanes) - panels.begin * 2 * lanes;
    TileCursor<2, T> cursor(image, values, tiles.begin);
    for (int64_t tile = 0; tile < tiles.size(); ++tile, cursor.advance()) {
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
          cursor.for_each_inside(plane, [&](int row, int column, T* channels) {
            used.store(channels + part * lanes, square[row][column].values);
            cursor.prefetch_below(channels + part * lanes);
          });
        };
        store(0, front);
        if (image.is_deep) store(1, back);
      });
    }
  });
}

template <typename T>
void transform_filters(const ConvGeometry& conv, const T* weights, bool reversed, const TransformedLayout& layout,
                       float* transformed) {
  for_each_filter_block(
      conv, reversed, layout,
      [&]<int lanes>(std::integral_constant<int, lanes>, const FilterBlock& block, int64_t offset, int64_t floats) {
        using Vector = FloatVector<lanes>;
        constexpr int width = 2 * lanes;
        for (int plane = 0; plane < layout.planes(); ++plane) {
          std::array<TapBlock<width>, 9> blocks{};
          for (int tap = 0; tap < 9; ++tap) {
            for_each_weight_row<width>(
                conv, block, plane, tap, reversed,
                [&](float coefficient, int64_t weight, int64_t value, Lanes<lanes> used) {
                  float* place = &blocks[tap][value];
                  (Vector::load(place) + Vector{used.load(weights + weight)} * coefficient).store(place);
                });
            if (!reversed) blocks[tap].transpose();
          }
          float* first = transformed + layout.offset(plane * components, 0) + offset;
          for (int at = 0; at < floats; at += lanes) {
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
      conv, /*rows_are_outputs=*/true, layout,
      [&]<int lanes>(std::integral_constant<int, lanes>, const FilterBlock& block, int64_t offset, int64_t floats) {
        using Vector = FloatVector<lanes>;
        constexpr int width = 2 * lanes;
        for (int plane = 0; plane < layout.planes(); ++plane) {
          std::array<TapBlock<width>, 9> blocks;
          const float* first = transformed + layout.offset(plane * components, 0) + offset;
          for (int at = 0; at < floats; at += lanes) {
            const auto kernel =
                load_transformed<Vector>(first + at, layout.component_pitch(), FilterGradientTransform{});
            for_each_cell<3>([&](int row, int column) { kernel[row][column].store(&blocks[3 * row + column][at]); });
          }
          for (int tap = 0; tap < 9; ++tap) {
            for_each_weight_row<width>(
                conv, block, plane, tap, /*reversed=*/false,
                [&](float coefficient, int64_t weight, int64_t value, Lanes<lanes> used) {
                  used.store(dweights + weight,
                             used.load(dweights + weight) + Vector::load(&blocks[tap][value]).values * coefficient);
                });
          }
        }
      });
}

template void transform_input<2>(const TiledImage&, const float*, Range, int, Range, const TransformedLayout&, float*);
template void transform_input<4>(const TiledImage&, const float*, Range, int, Range, const TransformedLayout&, float*);
template void transform_input<2>(const TiledImage&, const BFloat16*, Range, int, Range, const TransformedLayout&,
                                 float*);
template void transform_input<4>(const TiledImage&, const BFloat16*, Range, int, Range, const TransformedLayout&,
                                 float*);
template void transform_output(const TransformedLayout&, const float*, Range, Range, const TiledImage&, float*);
template void transform_output(const TransformedLayout&, const float*, Range, Range, const TiledImage&, BFloat16*);
template void transform_filters(const ConvGeometry&, const float*, bool, const TransformedLayout&, float*);
template void transform_filters(const ConvGeometry&, const BFloat16*, bool, const TransformedLayout&, float*);

}  // namespace hpctrain::models::cpu::winograd
