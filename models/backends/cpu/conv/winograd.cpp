#include "models/backends/cpu/conv/convolution.hpp"
#include "models/backends/cpu/conv/winograd_gemm.hpp"
#include "models/backends/cpu/conv/winograd_tiles.hpp"
#include "models/backends/cpu/device/parallel.hpp"

// This is Winograd convolution; winograd_transforms.hpp has the equations. Each thread takes its tiles in blocks that
// stay in its caches. It transforms a block's input a plane at a time, runs one GEMM over the channels for each
// component of the transform, and at last transforms the results into the output.

namespace hpctrain::models::cpu {
namespace winograd {
namespace {

/// Each row has spare tiles at its end, which lie outside the target and are there for the later parts to read.
Extent tiles_over(const Shape& shape, int planes, const FilterParts& parts) {
  return {ceil_div(shape.extent.d, planes > 1 ? 2 : 1), ceil_div(shape.extent.h, 2),
          ceil_div(shape.extent.w, 2) + parts.counts.w - 1};
}

/// The layouts and the work partition of a Winograd convolution from a source to a target. Threads divide the target's
/// panels, or for the weight gradient the source's. The workspace holds one transformed block for each task, and then
/// the transformed filters. The parts along W share a block's transformed source, and each other has its own rows.
struct Scheme {
  Scheme(bool filter_gradient, const ConvGeometry& conv, const Shape& from, const Extent& margin, const Shape& to,
         const OperatorOptions& options)
      : parts(conv.window.kernel),
        source{from, tiles_over(to, planes_of(conv), parts), planes_of(conv) > 1, margin},
        target{to, source.tiles, source.is_deep},
        block_tiles(tiles_in_block(from.channels * parts.size(), to.channels)),
        spare_tiles(parts.counts.w - 1),
        filters(planes_of(conv), parts.size() * (filter_gradient ? to : from).channels,
                (filter_gradient ? from : to).channels),
        sources(1, first_row_of(parts.size()), from.channels),
        targets(filter_gradient ? 1 : planes_of(conv), block_tiles, to.channels),
        // The costs are for each channel that is not divided, as measured.
        partition(WorkPartition::of(tiles_in(largest_pass(options)), filters.panels(),
                                    {.gemm = 2, .item = 1, .exchange = filter_gradient ? 100.0 : 30.0})),
        tile_offsets(sources.row_offsets()) {
    for (int64_t part = 0; part < parts.size(); ++part) {
      for (const int64_t offset : sources.channel_offsets())
        channel_offsets.push_back(offset + sources.offset(0, 0, first_row_of(part)));
    }
  }

  /// Blocks are small while everything fits the L2 cache. Larger filters are read again for each block, so need more
  /// tiles.
  static int64_t tiles_in_block(int64_t from, int64_t to) {
    const int64_t weights = from * to;
    return weights <= 64 * 64 ? 24 : weights <= 192 * 192 ? 48 : 72;
  }

  int64_t tiles_in(int64_t samples) const { return samples * target.tiles.volume() - spare_tiles; }
  int64_t first_row_of(int64_t part) const {
    return part / parts.counts.w * (block_tiles + spare_tiles) + part % parts.counts.w;
  }

  template <typename T>
  void transform_source(const T* values, Range tiles, int plane, Range panels, float* transformed) const {
    for (int64_t part = 0; part < parts.size(); part += parts.counts.w) {
      TiledImage shifted = source;
      for (const int axis : {0, 1}) shifted.margin[axis] -= 2 * parts.place(part)[axis];
      transform_input<4>(shifted, values, {tiles.begin, tiles.end + spare_tiles}, plane, panels, sources,
                         transformed + sources.offset(0, 0, first_row_of(part)));
    }
  }

  /// For each component, the runs of consecutive parts that have it.
  std::vector<std::vector<Range>> runs_of_parts() const {
    std::vector<std::vector<Range>> all(filters.planes() * components);
    for (int component = 0; component < std::ssize(all); ++component) {
      std::vector<Range>& own = all[component];
      for (int64_t part = 0; part < parts.size(); ++part) {
        if (!parts.has_component(part, component)) continue;
        if (own.empty() || own.back().end != part) own.push_back({part, part});
        ++own.back().end;
      }
    }
    return all;
  }

  size_t bytes_before(int64_t task) const { return task * (sources.bytes() + targets.bytes()); }
  size_t bytes_with_filters(int64_t copies) const { return bytes_before(partition.tasks()) + copies * filters.bytes(); }
  float* filters_of(std::byte* workspace, int64_t copy) const {
    return reinterpret_cast<float*>(workspace + bytes_with_filters(copy));
  }

  FilterParts parts;
  TiledImage source, target;
  int64_t block_tiles, spare_tiles;
  TransformedLayout filters, sources, targets;
  WorkPartition partition;
  std::vector<int64_t> tile_offsets, channel_offsets;
  std::vector<std::vector<Range>> runs = runs_of_parts();
};

struct Block {
  int64_t split;
  bool is_first;  ///< of its task
  Range tiles, panels;
  float *sources, *targets;
};

/// Calls `body(block)` in parallel, and returns the number of item splits.
template <typename Body>
int64_t for_each_tile_block(const Scheme& scheme, int64_t samples, std::byte* workspace, const Body& body) {
  const WorkPartition partition = scheme.partition.for_items(scheme.tiles_in(samples));
  for_each_task(partition.tasks(), [&](int64_t task) {
    const Range tiles = partition.items_of(task, scheme.tiles_in(samples));
    std::byte* transformed = workspace + scheme.bytes_before(task);
    for (int64_t first = tiles.begin; first < tiles.end; first += scheme.block_tiles) {
      body(Block{partition.item_split_of(task),
                 first == tiles.begin,
                 {first, std::min(tiles.end, first + scheme.block_tiles)},
                 partition.panels_of(task, scheme.filters.panels()),
                 reinterpret_cast<float*>(transformed),
                 reinterpret_cast<float*>(transformed + scheme.sources.bytes())});
    }
  });
  return partition.item_splits;
}

Scheme scheme_for(const Convolution& convolution, const OperatorOptions& options) {
  const auto& conv = std::get<ConvGeometry>(convolution.geometry);
  const Extent& padding = conv.window.padding_before;
  const bool filter_gradient = convolution.direction == Direction::backward_weights;
  if (convolution.direction != Direction::backward_data)
    return {filter_gradient, conv, conv.input, padding, conv.output, options};
  const Extent& kernel = conv.window.kernel;
  const Extent margin{kernel.d - 1 - padding.d, kernel.h - 1 - padding.h, kernel.w - 1 - padding.w};
  return {filter_gradient, conv, conv.output, margin, conv.input, options};
}

/// Runs forward or backward-data. The latter is the same convolution of dy with the filters flipped.
template <typename T>
class ForwardOrBackwardData final : public Operator {
 public:
  ForwardOrBackwardData(const Convolution& convolution, const OperatorOptions& options)
      : convolution_(convolution), scheme_(scheme_for(convolution, options)) {}

  size_t workspace_bytes() const override { return scheme_.bytes_with_filters(1); }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const bool reversed = convolution_.direction == Direction::backward_data;
    const T* source = buffers.of<const T>(reversed ? convolution_.output : convolution_.input);
    T* target = buffers.of<T>(reversed ? convolution_.input : convolution_.output);
    float* filters = scheme_.filters_of(workspace, 0);
    transform_filters(std::get<ConvGeometry>(convolution_.geometry), buffers.of<const T>(convolution_.weights),
                      reversed, scheme_.filters, filters);
    for_each_tile_block(scheme_, pass.samples, workspace, [&](const Block& block) {
      for (int plane = 0; plane < scheme_.filters.planes(); ++plane) {
        scheme_.transform_source(source, block.tiles, plane, {0, scheme_.sources.panels()}, block.sources);
        multiply(block, plane, filters);
      }
      transform_output(scheme_.targets, block.targets, block.tiles, block.panels, scheme_.target, target);
    });
  }

 private:
  void multiply(const Block& block, int plane, const float* filters) const {
    const int64_t channels = scheme_.source.shape.channels;
    for (int component = plane * components; component < (plane + 1) * components; ++component) {
      for (int64_t panel = block.panels.begin; panel < block.panels.end; ++panel) {
        for (const Range& run : scheme_.runs[component]) {
          multiply_tiles({block.sources + scheme_.sources.offset(component % components, 0), block.tiles.size(),
                          std::span(scheme_.channel_offsets).subspan(run.begin * channels, run.size() * channels),
                          filters + scheme_.filters.offset(component, panel, run.begin * channels),
                          block.targets + scheme_.targets.offset(component, panel), scheme_.filters.is_narrow(panel),
                          run.begin != scheme_.runs[component].front().begin});
        }
      }
    }
  }

  Convolution convolution_;
  Scheme scheme_;
};

/// Runs backward-weights, with dy as the target. Each item split accumulates its own transformed filter gradient.
template <typename T>
class FilterGradient final : public Operator {
 public:
  FilterGradient(const Convolution& convolution, const OperatorOptions& options)
      : convolution_(convolution), scheme_(scheme_for(convolution, options)) {}

  size_t workspace_bytes() const override { return scheme_.bytes_with_filters(scheme_.partition.item_splits); }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const T* x = buffers.of<const T>(convolution_.input);
    const T* dy = buffers.of<const T>(convolution_.output);
    const int64_t item_splits = for_each_tile_block(scheme_, pass.samples, workspace, [&](const Block& block) {
      for (int plane = 0; plane < scheme_.filters.planes(); ++plane) {
        scheme_.transform_source(x, block.tiles, plane, block.panels, block.sources);
        transform_input<2>(scheme_.target, dy, block.tiles, plane, {0, scheme_.targets.panels()}, scheme_.targets,
                           block.targets);
        for (int component = plane * components; component < (plane + 1) * components; ++component) {
          for (const Range& run : scheme_.runs[component]) {
            for (int64_t part = run.begin; part < run.end; ++part)
              add_block(block, component, part, scheme_.filters_of(workspace, block.split));
          }
        }
      }
    });
    float* sums = scheme_.filters_of(workspace, 0);
    if (item_splits > 1) add_splits(sums, item_splits);
    add_filter_gradients(scheme_.filters, sums, std::get<ConvGeometry>(convolution_.geometry),
                         buffers.of<float>(convolution_.weights));
  }

 private:
  void add_block(const Block& block, int component, int64_t part, float* sums) const {
    const int64_t channels = scheme_.target.shape.channels, width = panel_width();
    for (int64_t panel = block.panels.begin; panel < block.panels.end; ++panel) {
      for (int64_t first = 0; first < channels; first += width) {
        multiply_channels(
            {block.targets + scheme_.targets.offset(component % components, first / width),
             std::min(width, channels - first), std::span(scheme_.tile_offsets).first(block.tiles.size()),
             block.sources + scheme_.sources.offset(component % components, panel, scheme_.first_row_of(part)),
             sums + scheme_.filters.offset(component, panel, part * channels + first), scheme_.filters.is_narrow(panel),
             !block.is_first});
      }
    }
  }

  void add_splits(float* sums, int64_t item_splits) const {
    const TransformedLayout& layout = scheme_.filters;
    const int64_t count = layout.offset(0, layout.panels());
    const size_t split_pitch = layout.bytes() / sizeof(float);
    for_each_vectorised(layout.planes() * components, [&](int64_t component) {
      float* first = sums + layout.offset(component, 0);
      for (int64_t split = 1; split < item_splits; ++split) {
        HPCTRAIN_INDEPENDENT
        for (int64_t i = 0; i < count; ++i) first[i] += first[split * split_pitch + i];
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
  const Extent& kernel = window.kernel;
  const bool deep = kernel.d > 1;
  const auto suits = [](int64_t taps) { return taps == 3 || taps == 5 || taps == 7; };
  const bool plain = conv->groups == 1 && (!deep || suits(kernel.d)) && suits(kernel.h) && suits(kernel.w) &&
                     window.stride == Extent{} && window.dilation == Extent{};
  const int64_t fewest = std::min(conv->input.channels, conv->output.channels);
  // A thinner layer's transforms cost more than they save. With narrow vectors oneDNN wastes little on a thin 3x3
  // layer, except in its weight gradient.
  const bool fills_panels = (conv->input.channels | conv->output.channels) % winograd::panel_width() == 0;
  const bool has_parts = winograd::FilterParts(kernel).size() > 1;
  const bool onednn_wastes = vector_lanes() == 16 || has_parts || convolution.direction == Direction::backward_weights;
  const int64_t least_channels = fills_panels || deep ? 8 : onednn_wastes ? 12 : 28;
  const Extent& output = conv->output.extent;
  // With fewer positions, transforming the filters costs more than the tiles save.
  const int64_t least_positions = (deep ? 512 : 128) * (has_parts ? 2 : 1);
  return plain && fewest >= least_channels && (!deep || output.d > 1) && output.h > 1 && output.w > 1 &&
         largest_pass(options) * output.volume() >= least_positions;
}

OperatorPointer make_winograd(const Convolution& convolution, const OperatorOptions& options) {
  if (convolution.direction == Direction::backward_weights)
    return make_typed<winograd::FilterGradient>(options.precision, convolution, options);
  return make_typed<winograd::ForwardOrBackwardData>(options.precision, convolution, options);
}

}  // namespace hpctrain::models::cpu
