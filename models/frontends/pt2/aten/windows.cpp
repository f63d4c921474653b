#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "models/frontends/pt2/aten/rules.hpp"
#include "models/frontends/pt2/batch_view.hpp"
#include "models/ops/deconv.hpp"
#include "models/ops/resize.hpp"
#include "models/ops/window_sum.hpp"

// Convolutions, pools and resizing. `rank` counts the spatial axes, which come last.

namespace hpctrain::models::pt2 {
namespace {

Extent last_sizes(const Axes& axes, int rank) {
  Extent sizes;
  for (int index = 1; index <= rank; ++index) sizes[3 - index] = axes.at(axes.size() - index).size;
  return sizes;
}

/// A 3-D window has no spare axis for what shares the samples' one, such as heads. Those then go among the channels.
int64_t copies_among_channels(const Tensor& x, int rank) {
  return rank == 3 && x.rank() == 5 && x.sample_axis() == 0 && x.run == x.axes[0].size ? x.run : 1;
}

Tensor with_samples_first(const Tensor& x, const Axis& first) {
  if (x.axes[0] == first) return x;
  Axes axes = x.axes;
  axes[1] = {axes[0].size * x.size(1) / first.size};
  axes[0] = first;
  return reshape(x, axes);
}

Tensor convolution(Call& call, int rank, bool is_transposed) {
  const Tensor x = call.self(), weights = call.tensor("weight");
  const std::optional<Tensor> bias = call.optional_tensor("bias");
  if (x.rank() != rank + 2 || weights.rank() != rank + 2 || weights.is_empty())
    throw unsupported("without an axis for the batch");
  SlidingWindow window{last_sizes(weights.axes, rank), call.extent("stride", rank, 1),
                       call.extent("dilation", rank, 1)};
  window.padding_before = window.padding_after = call.extent("padding", rank, 0);
  if (call.text("padding") == "same") ops::pad_to_same_size(window);
  const int64_t groups = call.extent("groups", 1, 1).w;
  const int64_t whole = weights.size(0), grouped = weights.size(1) * groups;
  if (whole % groups != 0 || x.size(1) != (is_transposed ? whole : grouped))
    throw TypeError("has weights that do not fit its input", "");
  // A position embedding may pass through a pointwise convolution before it meets the samples.
  if (!x.has_samples() && !is_transposed && groups == 1 && window.kernel == Extent{} && window.stride == Extent{})
    return add_bias(reshape(matmul(flatten(weights, 1, rank + 1), flatten(x, 2, rank + 1)), call.result()), 1, bias);

  const int64_t copies = copies_among_channels(x, rank);
  const BatchView batch(copies > 1 ? with_samples_first(x, sample_axis) : x, 1);
  const Shape& input = batch.with_spatial_axes(rank);
  const auto make_op = [&] {
    if (is_transposed)
      return ops::Deconv::op(input, copies * grouped, window, call.extent("output_padding", rank, 0), copies * groups);
    const Shape output = ops::slide(input, window, copies * whole);
    return ops::ConvOp(ops::Conv::name, {input, output, window, copies * groups}, input, output, false);
  };
  const Tensor all =
      copies > 1 ? take(weights, 0, copies * whole, [=](int64_t index) { return index % whole; }) : weights;
  const Tensor y = batch.restore(x.graph().add(make_op(), {batch.value, weights_of(all)}));
  return add_bias(with_samples_first(y, x.axes[0]), 1, bias);
}

/// Under `ceil_mode` the last window may reach beyond the padding, which the result's size tells.
SlidingWindow pool_window(const Call& call, int rank) {
  SlidingWindow window{call.extent("kernel_size", rank, 1)};
  window.stride = call.extent("stride", rank, 1, window.kernel);
  window.padding_before = window.padding_after = call.extent("padding", rank, 0);
  if (call.extent("dilation", rank, 1) != Extent{}) throw unsupported("with a dilation");
  const Extent from = last_sizes(call.self().axes, rank), to = last_sizes(call.result(), rank);
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t last_start = (to[axis] - 1) * window.stride[axis] - window.padding_before[axis];
    if (2 * window.padding_before[axis] > window.kernel[axis] || last_start >= from[axis])
      throw TypeError("has a window that sees only padding", "");
    window.padding_after[axis] = std::max(window.padding_after[axis], last_start + window.kernel[axis] - from[axis]);
  }
  return window;
}

template <typename MakeOp>
Tensor pooled(const Tensor& x, int rank, const SlidingWindow& window, const MakeOp& make_op) {
  if (copies_among_channels(x, rank) > 1)
    return with_samples_first(pooled(with_samples_first(x, sample_axis), rank, window, make_op), x.axes[0]);
  // A pool treats every axis before its own alike, so the tensor need have no channels.
  const Tensor with_channels = x.rank() == rank + 1 ? unsqueeze(x, 1) : x;
  const BatchView batch(with_channels, 1);
  const Shape& input = batch.with_spatial_axes(rank);
  ops::refuse_huge_pool(window);
  const Tensor y = batch.restore(
      x.graph().add(make_op(PoolGeometry{input, ops::slide(input, window, input.channels), window}), {batch.value}));
  return x.rank() == rank + 1 ? flatten(y, 0, 1) : y;
}

Tensor max_pooled(const Tensor& x, int rank, const SlidingWindow& window) {
  return pooled(x, rank, window, [](const PoolGeometry& pool) { return ops::MaxPoolOp(pool); });
}

/// Resamples each spatial axis by `taps_for(axis of an Extent, from, to)`, except where that changes nothing.
template <typename TapsFor>
Tensor by_axis(const Call& call, int rank, const TapsFor& taps_for) {
  Tensor x = call.self();
  for (int index = 1; index <= rank; ++index) {
    const int axis = wrap_axis(-index, x.rank());
    const int64_t from = x.size(axis), to = call.result().at(axis).size;
    if (from == 0) throw TypeError("works on an empty tensor", "");
    const Taps taps = taps_for(3 - index, from, to);
    const auto is_own = [&](const Taps::Tap& tap) { return tap.source == &tap - taps.taps.data() && tap.weight == 1; };
    if (from != to || std::ssize(taps.taps) != to || !std::ranges::all_of(taps.taps, is_own))
      x = resample(x, axis, taps);
  }
  return x;
}

Tensor average_pool(Call& call, int rank) {
  const SlidingWindow window = pool_window(call, rank);
  if (call.has("divisor_override")) throw unsupported("with a divisor_override");
  const bool counts_padding = call.flag("count_include_pad", true);
  if (call.self().has_samples() && window.padding_after == (counts_padding ? window.padding_before : Extent{0, 0, 0})) {
    return pooled(call.self(), rank, window, [](const PoolGeometry& pool) {
      return ops::WindowSumOp(ops::AvgPool::name, pool, 1.0F / pool.window.kernel.volume(), false);
    });
  }
  return by_axis(call, rank, [&](int axis, int64_t from, int64_t to) {
    Taps taps{from};
    for (int64_t row = 0; row < to; taps.end_row(), ++row) {
      const int64_t start = row * window.stride[axis] - window.padding_before[axis];
      const int64_t end = std::min(start + window.kernel[axis], from + window.padding_before[axis]);
      const int64_t first = std::max<int64_t>(start, 0), last = std::min(end, from);
      for (int64_t source = first; source < last; ++source)
        taps.add(source, 1.0 / (counts_padding ? end - start : last - first));
    }
    return taps;
  });
}

std::vector<int> spatial_axes(const Tensor& x, int rank) {
  std::vector<int> axes(rank);
  for (int index = 0; index < rank; ++index) axes[index] = wrap_axis(index - rank, x.rank());
  return axes;
}

Tensor adaptive_average_pool(Call& call, int rank) {
  if (last_sizes(call.result(), rank) == Extent{}) return mean(call.self(), spatial_axes(call.self(), rank));
  return by_axis(call, rank, [](int /*axis*/, int64_t from, int64_t to) {
    Taps taps{from};
    for (int64_t row = 0; row < to; taps.end_row(), ++row) {
      const int64_t first = row * from / to, end = ceil_div((row + 1) * from, to);
      for (int64_t source = first; source < end; ++source) taps.add(source, 1.0 / (end - first));
    }
    return taps;
  });
}

// Windows of unequal lengths are first laid side by side, each with its last element repeated up to the longest.
Tensor adaptive_max_pool(Call& call, int rank) {
  if (call.output == 1) throw unsupported("for its indices");
  Tensor x = call.self();
  for (int index = 1; index <= rank; ++index) {
    const int axis = wrap_axis(-index, x.rank());
    const int64_t from = x.size(axis), to = std::max<int64_t>(call.result().at(axis).size, 1);
    const int64_t longest = ceil_div(from, to) + (from % to == 0 ? 0 : 1);
    if (from % to != 0) {
      x = take(x, axis, to * longest, [=](int64_t place) {
        return std::min(place / longest * from / to + place % longest, ceil_div((place / longest + 1) * from, to) - 1);
      });
    }
    SlidingWindow window;
    window.kernel[3 - index] = window.stride[3 - index] = std::max<int64_t>(longest, 1);
    x = max_pooled(x, rank, window);
  }
  return x;
}

/// As in Pillow: the filter widens when it shrinks an axis, and its weights inside the axis add up to 1.
Taps antialiased_taps(int64_t from, int64_t to, const ops::Interpolation& how) {
  const bool is_cubic = how.mode == ops::Interpolation::Mode::cubic;
  const double step = how.aligns_corners ? (to > 1 ? (from - 1.0) / (to - 1.0) : 0)
                      : how.factor       ? 1 / *how.factor
                                         : static_cast<double>(from) / to;
  const double width = std::max(step, 1.0), reach = is_cubic ? 2 * width : width;
  Taps taps{from};
  for (int64_t row = 0; row < to; taps.end_row(), ++row) {
    const double centre = step * (row + 0.5);
    const auto weight = [&](int64_t source) {
      const double x = std::abs(source + 0.5 - centre) / width;
      return !is_cubic ? 1 - x : x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
    };
    const auto bound = [&](double place) { return static_cast<int64_t>(std::clamp<double>(place + 0.5, 0, from)); };
    const int64_t first = bound(centre - reach), end = bound(centre + reach);
    double total = 0;
    for (int64_t source = first; source < end; ++source) total += weight(source);
    for (int64_t source = first; source < end; ++source) taps.add(source, weight(source) / total);
  }
  return taps;
}

Tensor interpolated(Call& call, int rank, ops::Interpolation::Mode mode) {
  const auto factor_of = [&](int axis) -> std::optional<double> {
    if (!call.has("scale_factors")) return std::nullopt;
    const double factor = call.numbers("scale_factors").at(axis + rank - 3);
    if (!(factor > 0x1p-30)) throw TypeError("has a factor that is not positive", "");
    return factor;
  };
  return by_axis(call, rank, [&](int axis, int64_t from, int64_t to) {
    return (call.node.op.ends_with("_aa") ? antialiased_taps : ops::interpolation_taps)(
        from, to, {mode, call.flag("align_corners"), from == to ? std::nullopt : factor_of(axis)});
  });
}

}  // namespace

Rules window_rules() {
  using Mode = ops::Interpolation::Mode;
  Rules rules{{"_upsample_bilinear2d_aa", [](Call& call) { return interpolated(call, 2, Mode::linear); }}};
  for (const char* name : {"upsample_bicubic2d", "_upsample_bicubic2d_aa"})
    rules[name] = [](Call& call) { return interpolated(call, 2, Mode::cubic); };
  for (const int rank : {1, 2, 3}) {
    const auto add = [&](const std::string& name, const auto& rule) { rules[fmt::format("{}{}d", name, rank)] = rule; };
    add("conv", [=](Call& call) { return convolution(call, rank, false); });
    add("conv_transpose", [=](Call& call) { return convolution(call, rank, true); });
    add("max_pool", [=](Call& call) { return max_pooled(call.self(), rank, pool_window(call, rank)); });
    add("avg_pool", [=](Call& call) { return average_pool(call, rank); });
    add("adaptive_avg_pool", [=](Call& call) { return adaptive_average_pool(call, rank); });
    add("adaptive_max_pool", [=](Call& call) { return adaptive_max_pool(call, rank); });
    add("upsample_nearest", [=](Call& call) { return interpolated(call, rank, Mode::nearest); });
    add("_upsample_nearest_exact", [=](Call& call) { return interpolated(call, rank, Mode::nearest_exact); });
    add(rank == 1   ? "upsample_linear"
        : rank == 2 ? "upsample_bilinear"
                    : "upsample_trilinear",
        [=](Call& call) { return interpolated(call, rank, Mode::linear); });
  }
  return rules;
}

}  // namespace hpctrain::models::pt2
