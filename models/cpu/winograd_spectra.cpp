#include "models/cpu/winograd_spectra.hpp"

#include "models/cpu/float_vector.hpp"
#include "models/cpu/parallel.hpp"

namespace hpctrain::cpu::winograd {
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
void store_spectrum(const std::array<std::array<Vector, size>, size>& values, float* first, int64_t pitch) {
  const Square<Vector, 4> spectrum = along_both_axes(values, ToSpectrum{});
  for_each_cell<4>([&](int row, int column) { spectrum[row][column].store(first + (4 * row + column) * pitch); });
}

template <typename Vector, typename Transform>
auto load_spectrum(const float* first, int64_t pitch, const Transform& transform) {
  Square<Vector, 4> spectrum;
  for_each_cell<4>(
      [&](int row, int column) { spectrum[row][column] = Vector::load(first + (4 * row + column) * pitch); });
  return along_both_axes(spectrum, transform);
}

/// Where the channels of each of a tile's positions start. Null outside the image.
template <int size, typename T>
Square<T*, size> locate_tile(const TiledImage& image, T* values, int64_t tile) {
  const Extent& extent = image.shape.extent;
  const int64_t tile_row = tile / image.tiles.w;
  const int64_t sample = tile_row / image.tiles.h;
  const int64_t top = tile_row % image.tiles.h * 2 - image.margin.h;
  const int64_t left = tile % image.tiles.w * 2 - image.margin.w;
  Square<T*, size> places;
  for_each_cell<size>([&](int row, int column) {
    const int64_t h = top + row;
    const int64_t w = left + column;
    const bool inside = h >= 0 && h < extent.h && w >= 0 && w < extent.w;
    places[row][column] = inside ? values + ((sample * extent.h + h) * extent.w + w) * image.shape.channels : nullptr;
  });
  return places;
}

/// Calls `body(lanes, input_panel, output_panel)`, vectorised and in parallel.
template <typename Body>
void for_each_kernel_block(const ConvGeometry& conv, const Body& body) {
  const int64_t input_panels = conv.input.channels / panel_width();
  for_each_task(input_panels * conv.output.channels / panel_width(), [&](int64_t task) {
    vectorised([&](auto lanes) { body(lanes, task % input_panels, task / input_panels); });
  });
}

}  // namespace

/// One panel of input channels against one of output channels.
template <int lanes>
struct KernelBlock {
  static constexpr int width = 2 * lanes;

  /// Calls `use(weight, value)` with each weight's index and its place in this block.
  template <typename Use>
  void for_each_weight(const ConvGeometry& conv, int64_t input_panel, int64_t output_panel, bool reversed,
                       const Use& use) {
    for (int output = 0; output < width; ++output) {
      for (int tap = 0; tap < 9; ++tap) {
        const int64_t first = ((output_panel * width + output) * 9 + tap) * conv.input.channels + input_panel * width;
        if (reversed) {
          for (int input = 0; input < width; ++input) use(first + input, values[8 - tap][output * width + input]);
        } else {
          for (int input = 0; input < width; ++input) use(first + input, values[tap][input * width + output]);
        }
      }
    }
  }

  /// For each tap, rows of a panel as the spectra have them.
  alignas(64) std::array<std::array<float, width * width>, 9> values;
};

std::vector<int64_t> Spectra::row_offsets() const {
  std::vector<int64_t> offsets(rows_);
  for (int64_t row = 0; row < rows_; ++row) offsets[row] = offset(0, 0, row);
  return offsets;
}

std::vector<int64_t> Spectra::channel_offsets() const {
  std::vector<int64_t> offsets(panels_ * width_);
  for (int64_t c = 0; c < panels_ * width_; ++c) offsets[c] = offset(0, c / width_) + c % width_;
  return offsets;
}

template <int size, typename T>
void analyse_tiles(const TiledImage& image, const T* values, int64_t first, int64_t count, const Spectra& layout,
                   float* spectra) {
  vectorised([=]<int lanes>(std::integral_constant<int, lanes>) {
    using Vector = FloatVector<lanes>;
    for (int64_t tile = 0; tile < count; ++tile) {
      const Square<const T*, size> places = locate_tile<size>(image, values, first + tile);
      for (int64_t part = 0; part < 2 * layout.panels(); ++part) {
        Square<Vector, size> patch;
        for_each_cell<size>([&](int row, int column) {
          patch[row][column] = places[row][column] ? Vector::load(places[row][column] + part * lanes) : Vector{};
        });
        store_spectrum(patch, spectra + layout.offset(0, part >> 1, tile) + (part & 1) * lanes,
                       layout.frequency_pitch());
      }
    }
  });
}

template <typename T>
void synthesise_tiles(const Spectra& layout, const float* spectra, int64_t first, int64_t count,
                      const TiledImage& image, T* values) {
  vectorised([=]<int lanes>(std::integral_constant<int, lanes>) {
    constexpr int width = 2 * lanes;
    for (int64_t tile = 0; tile < count; ++tile) {
      const Square<T*, 2> places = locate_tile<2>(image, values, first + tile);
      for (int64_t panel = 0; panel < layout.panels(); ++panel) {
        alignas(64) Square<std::array<float, width>, 2> staged;
        for (int lane = 0; lane < width; lane += lanes) {
          const auto result = load_spectrum<FloatVector<lanes>>(spectra + layout.offset(0, panel, tile) + lane,
                                                                layout.frequency_pitch(), ToTile{});
          for_each_cell<2>([&](int row, int column) { result[row][column].store(&staged[row][column][lane]); });
        }
        for_each_cell<2>([&](int row, int column) {
          if (places[row][column]) convert(staged[row][column].data(), places[row][column] + panel * width, width);
        });
      }
    }
  });
}

template <typename T>
void analyse_kernels(const ConvGeometry& conv, const T* weights, bool reversed, const Spectra& layout, float* spectra) {
  for_each_kernel_block(
      conv, [&]<int lanes>(std::integral_constant<int, lanes>, int64_t input_panel, int64_t output_panel) {
        using Vector = FloatVector<lanes>;
        KernelBlock<lanes> block;
        block.for_each_weight(conv, input_panel, output_panel, reversed,
                              [=](int64_t weight, float& value) { value = static_cast<float>(weights[weight]); });
        float* first = spectra + (reversed ? layout.offset(0, input_panel, output_panel * block.width)
                                           : layout.offset(0, output_panel, input_panel * block.width));
        for (int at = 0; at < block.width * block.width; at += lanes) {
          Square<Vector, 3> kernel;
          for_each_cell<3>(
              [&](int row, int column) { kernel[row][column] = Vector::load(&block.values[3 * row + column][at]); });
          store_spectrum(kernel, first + at, layout.frequency_pitch());
        }
      });
}

void add_kernel_gradients(const Spectra& layout, const float* spectra, const ConvGeometry& conv, float* dweights) {
  for_each_kernel_block(conv, [&]<int lanes>(std::integral_constant<int, lanes>, int64_t input_panel,
                                             int64_t output_panel) {
    KernelBlock<lanes> block;
    const float* first = spectra + layout.offset(0, output_panel, input_panel * block.width);
    for (int at = 0; at < block.width * block.width; at += lanes) {
      const auto kernel = load_spectrum<FloatVector<lanes>>(first + at, layout.frequency_pitch(), ToKernelGradient{});
      for_each_cell<3>([&](int row, int column) { kernel[row][column].store(&block.values[3 * row + column][at]); });
    }
    block.for_each_weight(conv, input_panel, output_panel, /*reversed=*/false,
                          [=](int64_t weight, float value) { dweights[weight] += value; });
  });
}

template void analyse_tiles<2>(const TiledImage&, const float*, int64_t, int64_t, const Spectra&, float*);
template void analyse_tiles<4>(const TiledImage&, const float*, int64_t, int64_t, const Spectra&, float*);
template void analyse_tiles<2>(const TiledImage&, const BFloat16*, int64_t, int64_t, const Spectra&, float*);
template void analyse_tiles<4>(const TiledImage&, const BFloat16*, int64_t, int64_t, const Spectra&, float*);
template void synthesise_tiles(const Spectra&, const float*, int64_t, int64_t, const TiledImage&, float*);
template void synthesise_tiles(const Spectra&, const float*, int64_t, int64_t, const TiledImage&, BFloat16*);
template void analyse_kernels(const ConvGeometry&, const float*, bool, const Spectra&, float*);
template void analyse_kernels(const ConvGeometry&, const BFloat16*, bool, const Spectra&, float*);

}  // namespace hpctrain::cpu::winograd
