#include "models/backends/cpu/conv/convolution.hpp"
#include "models/backends/cpu/conv/gathered_gemm.hpp"
#include "models/backends/cpu/conv/winograd_tiles.hpp"
#include "models/backends/cpu/device/parallel.hpp"

// Each thread takes its tiles in blocks whose Winograd transforms stay in its caches. It transforms a block's input,
// multiplies a matrix for each frequency, and transforms the output.

namespace hpctrain::models::cpu {
namespace winograd {
namespace {

Extent tiles_over(const Shape& shape, int planes) {
  return {ceil_div(shape.extent.d, planes > 1 ? 2 : 1), ceil_div(shape.extent.h, 2), ceil_div(shape.extent.w, 2)};
}

/// The products of a convolution from a source to a target. Threads divide the target's panels, or for the weights'
/// gradient the source's. The workspace holds a block's Winograd transforms for each task, and then the kernels'.
struct Scheme {
  Scheme(bool correlates, int planes, const Shape& from, const Extent& margin, const Shape& to,
         const OperatorOptions& options)
      : source{from, tiles_over(to, planes), margin},
        target{to, tiles_over(to, planes)},
        block_tiles(tiles_in_block(from.channels, to.channels)),
        kernels(planes, (correlates ? to : from).channels, (correlates ? from : to).channels),
        sources(planes, block_tiles, from.channels),
        targets(planes, block_tiles, to.channels),
        // For each channel that is not divided, as measured.
        partition(WorkPartition::of(tiles_in(largest_pass(options)), kernels.panels(),
                                    {.gemm = 2, .item = 1, .exchange = correlates ? 100.0 : 30.0})),
        tile_offsets(sources.row_offsets()),
        channel_offsets((correlates ? targets : sources).channel_offsets()) {}

  /// Few while everything can stay in the second-level cache. Larger kernels are read once a block, so then many.
  static int64_t tiles_in_block(int64_t from, int64_t to) { return from * to <= 64 * 64 ? 24 : 72; }

  int64_t tiles_in(int64_t samples) const { return samples * target.tiles.volume(); }

  size_t bytes_before(int64_t task) const { return task * (sources.bytes() + targets.bytes()); }
  size_t bytes_with_kernels(int64_t copies) const { return bytes_before(partition.tasks()) + copies * kernels.bytes(); }
  float* kernels_of(std::byte* workspace, int64_t copy) const {
    return reinterpret_cast<float*>(workspace + bytes_with_kernels(copy));
  }

  TiledImage source, target;
  int64_t block_tiles;
  TransformedLayout kernels, sources, targets;
  WorkPartition partition;
  std::vector<int64_t> tile_offsets, channel_offsets;
};

struct Block {
  int64_t share;
  bool is_first;  ///< of its task
  Range tiles, panels;
  float *sources, *targets;
};

/// Calls `body(block)` in parallel, and gives the number of shares.
template <typename Body>
int64_t for_each_tile_block(const Scheme& scheme, int64_t samples, std::byte* workspace, const Body& body) {
  const WorkPartition partition = scheme.partition.for_items(scheme.tiles_in(samples));
  for_each_task(partition.tasks(), [&](int64_t task) {
    const Range tiles = partition.items_of(task, scheme.tiles_in(samples));
    std::byte* transformed = workspace + scheme.bytes_before(task);
    for (int64_t first = tiles.begin; first < tiles.end; first += scheme.block_tiles) {
      body(Block{partition.share_of(task),
                 first == tiles.begin,
                 {first, std::min(tiles.end, first + scheme.block_tiles)},
                 partition.panels_of(task, scheme.kernels.panels()),
                 reinterpret_cast<float*>(transformed),
                 reinterpret_cast<float*>(transformed + scheme.sources.bytes())});
    }
  });
  return partition.shares;
}

Scheme scheme_for(const Convolution& convolution, const OperatorOptions& options) {
  const auto& conv = std::get<ConvGeometry>(convolution.geometry);
  const Extent& padding = conv.window.padding_before;
  const bool correlates = convolution.direction == Direction::backward_weights;
  if (convolution.direction != Direction::backward_data)
    return {correlates, planes_of(conv), conv.input, padding, conv.output, options};
  const Extent margin{conv.window.kernel.d - 1 - padding.d, 2 - padding.h, 2 - padding.w};
  return {correlates, planes_of(conv), conv.output, margin, conv.input, options};
}

/// Forward, or backward to the data, which is the same convolution with the kernels reversed.
template <typename T>
class Convolver final : public Operator {
 public:
  Convolver(const Convolution& convolution, const OperatorOptions& options)
      : convolution_(convolution), scheme_(scheme_for(convolution, options)) {}

  size_t workspace_bytes() const override { return scheme_.bytes_with_kernels(1); }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const bool reversed = convolution_.direction == Direction::backward_data;
    const T* source = buffers.of<const T>(reversed ? convolution_.output : convolution_.input);
    T* target = buffers.of<T>(reversed ? convolution_.input : convolution_.output);
    float* kernels = scheme_.kernels_of(workspace, 0);
    transform_filters(std::get<ConvGeometry>(convolution_.geometry), buffers.of<const T>(convolution_.weights),
                      reversed, scheme_.kernels, kernels);
    for_each_tile_block(scheme_, pass.samples, workspace, [&](const Block& block) {
      transform_input<4>(scheme_.source, source, block.tiles, {0, scheme_.sources.panels()}, scheme_.sources,
                         block.sources);
      multiply(block, kernels);
      transform_output(scheme_.targets, block.targets, block.tiles, block.panels, scheme_.target, target);
    });
  }

 private:
  void multiply(const Block& block, const float* kernels) const {
    const auto tiles = std::span(scheme_.tile_offsets).first(block.tiles.size());
    for (int frequency = 0; frequency < scheme_.kernels.planes() * frequencies; ++frequency) {
      for (int64_t panel = block.panels.begin; panel < block.panels.end; ++panel) {
        write_gemm({block.sources + scheme_.sources.offset(frequency, 0), tiles, scheme_.channel_offsets,
                    kernels + scheme_.kernels.offset(frequency, panel), panel_width()},
                   block.targets + scheme_.targets.offset(frequency, panel));
      }
    }
  }

  Convolution convolution_;
  Scheme scheme_;
};

/// Backward to the weights: each share sums into kernels' Winograd transforms of its own, and the target is the
/// output's gradient.
template <typename T>
class Correlator final : public Operator {
 public:
  Correlator(const Convolution& convolution, const OperatorOptions& options)
      : convolution_(convolution), scheme_(scheme_for(convolution, options)) {}

  size_t workspace_bytes() const override { return scheme_.bytes_with_kernels(scheme_.partition.shares); }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const T* x = buffers.of<const T>(convolution_.input);
    const T* dy = buffers.of<const T>(convolution_.output);
    const int64_t shares = for_each_tile_block(scheme_, pass.samples, workspace, [&](const Block& block) {
      transform_input<4>(scheme_.source, x, block.tiles, block.panels, scheme_.sources, block.sources);
      transform_input<2>(scheme_.target, dy, block.tiles, {0, scheme_.targets.panels()}, scheme_.targets,
                         block.targets);
      add_block(block, scheme_.kernels_of(workspace, block.share));
    });
    float* sums = scheme_.kernels_of(workspace, 0);
    if (shares > 1) add_shares(sums, shares);
    add_kernel_gradients(scheme_.kernels, sums, std::get<ConvGeometry>(convolution_.geometry),
                         buffers.of<float>(convolution_.weights));
  }

 private:
  void add_block(const Block& block, float* sums) const {
    const auto tiles = std::span(scheme_.tile_offsets).first(block.tiles.size());
    for (int frequency = 0; frequency < scheme_.kernels.planes() * frequencies; ++frequency) {
      for (int64_t panel = block.panels.begin; panel < block.panels.end; ++panel) {
        const GatheredGemm gemm{block.targets + scheme_.targets.offset(frequency, 0), scheme_.channel_offsets, tiles,
                                block.sources + scheme_.sources.offset(frequency, panel), panel_width()};
        (block.is_first ? write_gemm : add_gemm)(gemm, sums + scheme_.kernels.offset(frequency, panel));
      }
    }
  }

  void add_shares(float* sums, int64_t shares) const {
    const TransformedLayout& layout = scheme_.kernels;
    const int64_t count = layout.offset(0, layout.panels());
    const size_t shares_apart = layout.bytes() / sizeof(float);
    for_each_vectorised(layout.planes() * frequencies, [&](int64_t frequency) {
      float* first = sums + layout.offset(frequency, 0);
      for (int64_t share = 1; share < shares; ++share) {
        HPCTRAIN_INDEPENDENT
        for (int64_t i = 0; i < count; ++i) first[i] += first[share * shares_apart + i];
      }
    });
  }

  Convolution convolution_;
  Scheme scheme_;
};

}  // namespace
}  // namespace winograd

bool suits_winograd(const Convolution& convolution, const OperatorOptions& options) {
  const auto* conv = std::get_if<ConvGeometry>(&convolution.geometry);
  if (!conv || (options.precision == Precision::bf16 && has_bf16_instructions())) return false;
  const SlidingWindow& window = conv->window;
  const bool deep = window.kernel == Extent{3, 3, 3};
  const bool plain = conv->groups == 1 && (deep || window.kernel == Extent{1, 3, 3}) && window.stride == Extent{} &&
                     window.dilation == Extent{};
  const int64_t width = winograd::panel_width();
  const Extent& output = conv->output.extent;
  // With fewer, transforming the kernels costs more than the tiles save.
  const int64_t least_positions = deep ? 512 : 128;
  return plain && conv->input.channels % width == 0 && conv->output.channels % width == 0 && (!deep || output.d > 1) &&
         output.h > 1 && output.w > 1 && largest_pass(options) * output.volume() >= least_positions;
}

OperatorPointer make_winograd(const Convolution& convolution, const OperatorOptions& options) {
  if (convolution.direction == Direction::backward_weights)
    return make_typed<winograd::Correlator>(options.precision, convolution, options);
  return make_typed<winograd::Convolver>(options.precision, convolution, options);
}

}  // namespace hpctrain::models::cpu
