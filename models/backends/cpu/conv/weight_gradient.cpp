#include <array>

#include "models/backends/conv_slices.hpp"
#include "models/backends/cpu/conv/convolution.hpp"
#include "models/backends/cpu/conv/panel_gemm.hpp"
#include "models/backends/cpu/conv/work_partition.hpp"
#include "models/backends/cpu/device/float_vector.hpp"
#include "models/backends/cpu/device/parallel.hpp"

// For each tap (a position in the filter), dW += dy^T x is a GEMM that reduces over the output's positions. Those are
// taken in boxes that fit the L2 cache. The box of dy, and the part of x under it, are packed into panels, and the GEMM
// accumulates straight into the plan's gradient. Each tap skips the positions at which it reads padding.

namespace hpctrain::models::cpu {
namespace {

/// The axes are words of samples (one sample in fp32, and a pair in bf16), depth, height and width.
using Index = std::array<int64_t, 4>;

Index index_of(int64_t sample_words, const Extent& extent) { return {sample_words, extent.d, extent.h, extent.w}; }

struct Box {
  Index first{}, size{};

  int64_t rows() const { return size[0] * size[1] * size[2]; }
  int64_t volume() const { return rows() * size[3]; }
  Index pitches() const { return {size[1] * size[2] * size[3], size[2] * size[3], size[3], 1}; }
  /// The pitch is odd, which keeps a position's panels out of each other's cache sets.
  int64_t panel_pitch() const { return volume() | 1; }
};

constexpr int64_t cached_words = 96 << 10;

template <typename T>
constexpr int64_t samples_in_word = sizeof(uint32_t) / sizeof(T);

/// `partners` is the distance to the next sample's values, or zero if there is none.
template <typename T>
void pack_line(const T* values, int64_t partners, PanelLine& line) {
  using Vector = FloatVector<panel_channels>;
  auto words = reinterpret_cast<Vector::Words>(Vector::load(values).values);
  if (samples_in_word<T> == 2 && partners != 0) {
    words |= reinterpret_cast<Vector::Words>(Vector::load(values + partners).values) >> 16;
  }
  std::memcpy(&line, &words, sizeof line);
}

template <typename T>
void pack(const T* tensor, const Shape& shape, int64_t samples, const Box& box, Range panels, PanelLine* lines) {
  vectorised([=] {
    const int64_t pitch = box.panel_pitch();
    for (int64_t row = 0; row < box.rows(); ++row) {
      const int64_t plane = row / box.size[2];
      const int64_t sample = (box.first[0] + plane / box.size[1]) * samples_in_word<T>;
      const int64_t d = sample * shape.extent.d + box.first[1] + plane % box.size[1];
      const int64_t h = d * shape.extent.h + box.first[2] + row % box.size[2];
      const T* values = tensor + (h * shape.extent.w + box.first[3]) * shape.channels;
      const int64_t partners = sample + 1 < samples ? shape.elements() : 0;
      PanelLine* line = lines + row * box.size[3];
      for (int64_t w = box.size[3]; w > 0; --w, ++line, values += shape.channels) {
        for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
          pack_line(values + panel * panel_channels, partners, line[(panel - panels.begin) * pitch]);
        }
      }
    }
  });
}

/// Returns how many words are packed for each position of the output.
int64_t words_packed(const ConvGeometry& conv) {
  return conv.input.channels * conv.window.stride.volume() + conv.output.channels;
}

/// The workspace holds the packed boxes of each task, and then a partial gradient for each item split but the first.
template <typename T>
class WeightGradient final : public Operator {
 public:
  WeightGradient(const Convolution& convolution, const OperatorOptions& options)
      : convolution_(convolution), conv_(as_conv(convolution)) {
    // Each box also reads and writes the whole gradient, so even the widest layers take many positions at a time.
    int64_t room = std::clamp<int64_t>(cached_words / words_packed(conv_), 256, 1024);
    const Index whole =
        index_of(ceil_div(std::max<int64_t>(1, largest_pass(options)), samples_in_word<T>), conv_.output.extent);
    for (int axis = 3; axis >= 0; --axis) {
      box_size_[axis] = ceil_div(whole[axis], ceil_div(whole[axis], room));
      room = std::max<int64_t>(1, room / box_size_[axis]);
    }
    Box input{.size = box_size_};
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t span = (box_size_[axis + 1] - 1) * conv_.window.stride[axis] + reach(conv_.window, axis);
      input.size[axis + 1] = std::min(span, conv_.input.extent[axis]);
    }
    const Box output{.size = box_size_};
    const auto weights = static_cast<double>(panel_weights());
    // The costs are in vector multiplications, as measured.
    partition_ = WorkPartition::of(boxes_in(whole), dy_panels(),
                                   {.gemm = static_cast<double>(output.volume()) * weights / panel_channels,
                                    .item = 8 * static_cast<double>(input.volume() * x_panels()),
                                    .exchange = 2 * weights});
    x_lines_ = input.panel_pitch() * x_panels();
    task_lines_ = x_lines_ + output.panel_pitch() * ceil_div(dy_panels(), partition_.panel_splits);
  }

  size_t workspace_bytes() const override {
    return partition_.tasks() * task_lines_ * sizeof(PanelLine) +
           (partition_.item_splits - 1) * conv_.weight_count() * sizeof(float);
  }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    auto* lines = reinterpret_cast<PanelLine*>(workspace);
    auto* partial_gradients = reinterpret_cast<float*>(lines + partition_.tasks() * task_lines_);
    auto* dweights = buffers.of<float>(convolution_.weights);
    const int64_t count = conv_.weight_count();
    const Index whole = index_of(ceil_div(pass.samples, samples_in_word<T>), conv_.output.extent);
    const WorkPartition partition = partition_.for_items(boxes_in(whole));
    for_each_task(partition.tasks(), [&](int64_t task) {
      const Range boxes = partition.items_of(task, boxes_in(whole));
      const Range panels = partition.panels_of(task, dy_panels());
      const int64_t split = partition.item_split_of(task);
      float* sums = (split == 0 ? dweights : partial_gradients + (split - 1) * count) + panels.begin * panel_weights();
      if (split > 0) std::fill_n(sums, panels.size() * panel_weights(), 0.0F);
      PanelLine* x = lines + task * task_lines_;
      for (int64_t box = boxes.begin; box < boxes.end; ++box) {
        const Box output = output_box(box, whole);
        const Box input = input_under(output);
        if (input.volume() == 0) continue;
        pack(buffers.of<const T>(convolution_.input), conv_.input, pass.samples, input, {0, x_panels()}, x);
        pack(buffers.of<const T>(convolution_.output), conv_.output, pass.samples, output, panels, x + x_lines_);
        add_box(input, x, output, x + x_lines_, panels.size(), sums);
      }
    });
    if (partition.item_splits == 1) return;
    for_each_block(count, task_elements / 8, [=](int64_t begin, int64_t end) {
      for (int64_t split = 1; split < partition.item_splits; ++split) {
        HPCTRAIN_INDEPENDENT
        for (int64_t i = begin; i < end; ++i) dweights[i] += partial_gradients[(split - 1) * count + i];
      }
    });
  }

 private:
  int64_t x_panels() const { return conv_.input.channels / panel_channels; }
  int64_t dy_panels() const { return conv_.output.channels / panel_channels; }
  int64_t panel_weights() const { return conv_.weight_count() / dy_panels(); }

  int64_t boxes_in(const Index& whole) const {
    int64_t boxes = 1;
    for (int axis = 0; axis < 4; ++axis) boxes *= ceil_div(whole[axis], box_size_[axis]);
    return boxes;
  }

  Box output_box(int64_t number, const Index& whole) const {
    Box box;
    for (int axis = 3; axis >= 0; --axis) {
      const int64_t boxes = ceil_div(whole[axis], box_size_[axis]);
      box.first[axis] = number % boxes * box_size_[axis];
      box.size[axis] = std::min(box_size_[axis], whole[axis] - box.first[axis]);
      number /= boxes;
    }
    return box;
  }

  Box input_under(const Box& output) const {
    const SlidingWindow& window = conv_.window;
    Box input = output;
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t begin = output.first[axis + 1] * window.stride[axis] - window.padding_before[axis];
      const int64_t end = begin + (output.size[axis + 1] - 1) * window.stride[axis] + reach(window, axis);
      input.first[axis + 1] = std::max<int64_t>(0, begin);
      input.size[axis + 1] = std::max<int64_t>(0, std::min(end, conv_.input.extent[axis]) - input.first[axis + 1]);
    }
    return input;
  }

  void add_box(const Box& input, const PanelLine* x, const Box& output, const PanelLine* dy, int64_t panels,
               float* sums) const {
    // Every tap of every panel of dy reads these panels of x again, so they must stay in the cache.
    const int64_t block = round_up(ceil_div(cached_words / 2, output.volume() * panel_channels), 2);
    for (int64_t x_panel = 0; x_panel < x_panels(); x_panel += block) {
      for (int64_t panel = 0; panel < panels; ++panel) {
        const PanelGemm gemm{.rows = {dy + panel * output.panel_pitch(), output.pitches()},
                             .columns = {x + x_panel * input.panel_pitch(), input.pitches()},
                             .counts = output.size,
                             .column_panels = std::min(block, x_panels() - x_panel),
                             .column_panel_pitch = input.panel_pitch(),
                             .sums = sums + panel * panel_weights() + x_panel * panel_channels,
                             .sums_pitch = panel_weights() / panel_channels};
        for (int64_t tap = 0; tap < conv_.window.kernel.volume(); ++tap) add_tap(tap, input, output, gemm);
      }
    }
  }

  /// Narrows a GEMM over the whole boxes to one tap, and runs it.
  void add_tap(int64_t tap, const Box& input, const Box& output, PanelGemm gemm) const {
    const SlidingWindow& window = conv_.window;
    gemm.sums += tap * conv_.input.channels;
    for (int axis = 2; axis >= 0; tap /= window.kernel[axis--]) {
      const int64_t stride = window.stride[axis];
      // This is where the tap reads in the input's box, at the first position of the output's box.
      const int64_t start = output.first[axis + 1] * stride + tap % window.kernel[axis] * window.dilation[axis] -
                            window.padding_before[axis] - input.first[axis + 1];
      const int64_t begin = ceil_div(std::max<int64_t>(0, -start), stride);
      const int64_t end = std::min(output.size[axis + 1], ceil_div(input.size[axis + 1] - start, stride));
      if (begin >= end) return;
      gemm.counts[axis + 1] = end - begin;
      gemm.rows.first += begin * gemm.rows.steps[axis + 1];
      gemm.columns.first += (start + begin * stride) * gemm.columns.steps[axis + 1];
      gemm.columns.steps[axis + 1] *= stride;
    }
    add_panel_gemm<T>(gemm);
  }

  Convolution convolution_;
  ConvGeometry conv_;
  Index box_size_{};
  WorkPartition partition_;
  int64_t x_lines_ = 0, task_lines_ = 0;
};

}  // namespace

bool suits_weight_gradient(const Convolution& convolution, const OperatorOptions& options) {
  const ConvGeometry conv = as_conv(convolution);
  if (convolution.direction != Direction::backward_weights || !has_panel_gemm(options.precision)) return false;
  if (conv.groups > 1 || conv.input.channels % panel_channels != 0 || conv.output.channels % panel_channels != 0) {
    return false;
  }
  // In bf16 an odd sample is paired with zeros. That wastes too much of a small pass, unless the gradient's memory
  // traffic takes longer anyway.
  const int64_t samples = largest_pass(options);
  const bool wasteful = samples % 2 != 0 && samples < 8 && samples * conv.output.positions() > 64;
  if (options.precision == Precision::bf16 && wasteful) return false;
  // Over many rows, oneDNN's fp32 GEMM is the faster.
  const bool is_linear = std::holds_alternative<LinearGeometry>(convolution.geometry);
  if (is_linear && options.precision != Precision::bf16 && samples >= 512) return false;
  // With fewer multiplications for each packed word, packing costs more than it gains.
  constexpr int64_t least_uses = 48;
  return conv.weight_count() >= least_uses * words_packed(conv);
}

OperatorPointer make_weight_gradient(const Convolution& convolution, const OperatorOptions& options) {
  return make_typed<WeightGradient>(options.precision, convolution, options);
}

}  // namespace hpctrain::models::cpu
