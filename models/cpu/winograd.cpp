#include <omp.h>

#include "models/cpu/gathered_product.hpp"
#include "models/cpu/parallel.hpp"
#include "models/cpu/product.hpp"
#include "models/cpu/winograd_spectra.hpp"

// A pass goes by in rounds of one block of tiles for each thread, so that the spectra never leave the caches. A round
// analyses its tiles, multiplies a matrix for each frequency, and synthesises the result.

namespace hpctrain::cpu {
namespace winograd {
namespace {

Extent tiles_over(const Shape& shape) { return {1, ceil_div(shape.extent.h, 2), ceil_div(shape.extent.w, 2)}; }

/// The workspace holds the kernels' spectra, and then for each block of a round those of its source and its target.
struct Scheme {
  Scheme(const Shape& from, const Extent& margin, const Shape& to, const OperatorOptions& options)
      : source{from, tiles_over(to), margin},
        target{to, tiles_over(to)},
        block_tiles(tiles_in_block(from.channels, to.channels)),
        round_blocks(
            std::clamp<int64_t>(ceil_div(tiles_in(largest_pass(options)), block_tiles), 1, omp_get_max_threads())),
        kernels(from.channels, to.channels),
        sources(block_tiles, from.channels),
        targets(block_tiles, to.channels),
        tile_offsets(sources.row_offsets()),
        channel_offsets(sources.channel_offsets()) {}

  /// Few while everything can stay in the second-level cache. Larger kernels are read once a block, so then many.
  static int64_t tiles_in_block(int64_t from, int64_t to) { return from * to <= 64 * 64 ? 24 : 72; }

  int64_t tiles_in(int64_t samples) const { return samples * target.tiles.volume(); }

  size_t bytes_before(int64_t block) const { return kernels.bytes() + block * (sources.bytes() + targets.bytes()); }
  float* sources_of(std::byte* workspace, int64_t block) const {
    return reinterpret_cast<float*>(workspace + bytes_before(block));
  }
  float* targets_of(std::byte* workspace, int64_t block) const {
    return reinterpret_cast<float*>(workspace + bytes_before(block) + sources.bytes());
  }

  TiledImage source, target;
  int64_t block_tiles, round_blocks;
  Spectra kernels, sources, targets;
  std::vector<int64_t> tile_offsets, channel_offsets;
};

struct Round {
  int64_t begin, end, block_tiles;

  int64_t blocks() const { return ceil_div(end - begin, block_tiles); }
  int64_t first(int64_t block) const { return begin + block * block_tiles; }
  int64_t count(int64_t block) const { return std::min(block_tiles, end - first(block)); }
};

template <typename Body>
void for_each_round(const Scheme& scheme, int64_t samples, const Body& body) {
  const int64_t tiles = scheme.tiles_in(samples);
  const int64_t step = scheme.round_blocks * scheme.block_tiles;
  for (int64_t begin = 0; begin < tiles; begin += step)
    body(Round{begin, std::min(tiles, begin + step), scheme.block_tiles});
}

Scheme scheme_for(const Product& product, const OperatorOptions& options) {
  const auto& conv = std::get<ConvGeometry>(product.geometry);
  const Extent& padding = conv.window.padding_before;
  if (product.direction != Direction::backward_data) return {conv.input, padding, conv.output, options};
  return {conv.output, {0, 2 - padding.h, 2 - padding.w}, conv.input, options};
}

/// Forward, or backward to the data, which is the same convolution with the kernels reversed.
template <typename T>
class Convolver final : public Operator {
 public:
  Convolver(const Product& product, const OperatorOptions& options)
      : product_(product), scheme_(scheme_for(product, options)) {}

  size_t workspace_bytes() const override { return scheme_.bytes_before(scheme_.round_blocks); }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const bool reversed = product_.direction == Direction::backward_data;
    const T* source = buffers.of<const T>(reversed ? product_.output : product_.input);
    T* target = buffers.of<T>(reversed ? product_.input : product_.output);
    analyse_kernels(std::get<ConvGeometry>(product_.geometry), buffers.of<const T>(product_.weights), reversed,
                    scheme_.kernels, reinterpret_cast<float*>(workspace));
    for_each_round(scheme_, pass.samples, [&](const Round& round) {
      for_each_task(round.blocks(), [&](int64_t block) {
        analyse_tiles<4>(scheme_.source, source, round.first(block), round.count(block), scheme_.sources,
                         scheme_.sources_of(workspace, block));
      });
      for_each_task(round.blocks() * frequencies,
                    [&](int64_t task) { multiply_block(round, task / frequencies, task % frequencies, workspace); });
      for_each_task(round.blocks(), [&](int64_t block) {
        synthesise_tiles(scheme_.targets, scheme_.targets_of(workspace, block), round.first(block), round.count(block),
                         scheme_.target, target);
      });
    });
  }

 private:
  void multiply_block(const Round& round, int64_t block, int64_t frequency, std::byte* workspace) const {
    const float* kernels = reinterpret_cast<const float*>(workspace);
    const float* sources = scheme_.sources_of(workspace, block) + scheme_.sources.offset(frequency, 0);
    const auto tiles = std::span(scheme_.tile_offsets).first(round.count(block));
    for (int64_t panel = 0; panel < scheme_.targets.panels(); ++panel) {
      write_product(
          {sources, tiles, scheme_.channel_offsets, kernels + scheme_.kernels.offset(frequency, panel), panel_width()},
          scheme_.targets_of(workspace, block) + scheme_.targets.offset(frequency, panel));
    }
  }

  Product product_;
  Scheme scheme_;
};

/// Backward to the weights: the kernels' spectra are the sums, and the target is the output's gradient.
template <typename T>
class Correlator final : public Operator {
 public:
  Correlator(const Product& product, const OperatorOptions& options)
      : product_(product), scheme_(scheme_for(product, options)) {}

  size_t workspace_bytes() const override { return scheme_.bytes_before(scheme_.round_blocks); }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const T* x = buffers.of<const T>(product_.input);
    const T* dy = buffers.of<const T>(product_.output);
    const int64_t panels = scheme_.targets.panels();
    for_each_round(scheme_, pass.samples, [&](const Round& round) {
      for_each_task(round.blocks(), [&](int64_t block) {
        analyse_tiles<4>(scheme_.source, x, round.first(block), round.count(block), scheme_.sources,
                         scheme_.sources_of(workspace, block));
        analyse_tiles<2>(scheme_.target, dy, round.first(block), round.count(block), scheme_.targets,
                         scheme_.targets_of(workspace, block));
      });
      for_each_task(frequencies * panels,
                    [&](int64_t task) { add_blocks(round, task / panels, task % panels, workspace); });
    });
    add_kernel_gradients(scheme_.kernels, reinterpret_cast<const float*>(workspace),
                         std::get<ConvGeometry>(product_.geometry), buffers.of<float>(product_.weights));
  }

 private:
  void add_blocks(const Round& round, int64_t frequency, int64_t panel, std::byte* workspace) const {
    float* sums = reinterpret_cast<float*>(workspace) + scheme_.kernels.offset(frequency, panel);
    for (int64_t block = 0; block < round.blocks(); ++block) {
      const GatheredProduct product{scheme_.sources_of(workspace, block) + scheme_.sources.offset(frequency, 0),
                                    scheme_.channel_offsets, std::span(scheme_.tile_offsets).first(round.count(block)),
                                    scheme_.targets_of(workspace, block) + scheme_.targets.offset(frequency, panel),
                                    panel_width()};
      (round.first(block) == 0 ? write_product : add_product)(product, sums);
    }
  }

  Product product_;
  Scheme scheme_;
};

}  // namespace
}  // namespace winograd

bool suits_winograd(const Product& product, const OperatorOptions& options) {
  const auto* conv = std::get_if<ConvGeometry>(&product.geometry);
  if (!conv || (options.precision == Precision::bf16 && has_bf16_instructions())) return false;
  const Window& window = conv->window;
  const bool plain = conv->groups == 1 && window.kernel == Extent{1, 3, 3} && window.stride == Extent{} &&
                     window.dilation == Extent{} && conv->output.extent.d == 1;
  const int64_t width = winograd::panel_width();
  // With fewer, transforming the kernels costs more than the tiles save.
  constexpr int64_t least_positions = 128;
  return plain && conv->input.channels % width == 0 && conv->output.channels % width == 0 &&
         conv->output.extent.h > 1 && conv->output.extent.w > 1 &&
         largest_pass(options) * conv->output.positions() >= least_positions;
}

OperatorPointer make_winograd(const Product& product, const OperatorOptions& options) {
  if (product.direction == Direction::backward_weights)
    return make_typed<winograd::Correlator>(options.precision, product, options);
  return make_typed<winograd::Convolver>(options.precision, product, options);
}

}  // namespace hpctrain::cpu
