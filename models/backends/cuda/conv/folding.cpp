#include "models/backends/cuda/conv/folding.hpp"

#include <algorithm>
#include <numeric>

namespace hpctrain::models::cuda {

std::optional<Folding> fold_narrow_input(const ConvGeometry& conv) {
  const auto inputs = static_cast<int>(folded_channels / conv.input.channels);
  if (inputs < 2 || conv.groups > 1) return std::nullopt;
  const SlidingWindow& window = conv.window;
  const auto outputs = static_cast<int>(inputs / std::gcd(inputs, window.stride.w));
  const int64_t before = ceil_div(window.padding_before.w, inputs);
  const int64_t lead = before * inputs - window.padding_before.w;
  const int64_t taps =
      (lead + (outputs - 1) * window.stride.w + (window.kernel.w - 1) * window.dilation.w) / inputs + 1;
  if (conv.output.extent.w % outputs != 0 || taps > window.kernel.w) return std::nullopt;

  ConvGeometry folded = conv;
  folded.output.channels *= outputs;
  folded.output.extent.w /= outputs;
  folded.window.kernel.w = taps;
  folded.window.stride.w = window.stride.w * outputs / inputs;
  folded.window.dilation.w = 1;
  // This is where the last window ends. Input beyond it is cut off if there is enough for another window.
  const int64_t end = (folded.output.extent.w - 1) * folded.window.stride.w + taps - before;
  if (end < 1) return std::nullopt;
  folded.input.channels = folded_channels;
  folded.input.extent.w = std::min(ceil_div(conv.input.extent.w, inputs), end + folded.window.stride.w - 1);
  folded.window.padding_before.w = before;
  folded.window.padding_after.w = std::max<int64_t>(0, end - folded.input.extent.w);
  return Folding{
      folded, inputs, outputs, lead, window.stride.w, window.dilation.w, window.kernel.w, conv.input.channels};
}

}  // namespace hpctrain::models::cuda
