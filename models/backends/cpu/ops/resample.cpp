#include "models/ops/resample.hpp"

#include "models/backends/as_operator.hpp"
#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"

namespace hpctrain::models::cpu {
namespace {

/// Makes the `inner` elements at one index of the result.
template <typename T>
void add_taps(std::span<const Taps::Tap> taps, const T* x, int64_t inner, T* y) {
  constexpr int64_t piece = 256;
  for (int64_t first = 0; first < inner; first += piece) {
    const int64_t length = std::min(piece, inner - first);
    alignas(64) float sums[piece];
    for (size_t tap = 0; tap < taps.size(); ++tap) {
      const T* from = x + taps[tap].source * inner + first;
      const float weight = taps[tap].weight;
      for (int64_t i = 0; i < length; ++i) sums[i] = (tap == 0 ? 0.0F : sums[i]) + weight * static_cast<float>(from[i]);
    }
    for (int64_t i = 0; i < length; ++i) y[first + i] = T(taps.empty() ? 0.0F : sums[i]);
  }
}

}  // namespace

OperatorPointer operator_for(const Resample& step, const OperatorOptions& options) {
  const Precision precision = precision_of(step.element, options.precision);
  return as_operator(0, [step, precision](const Pass& pass, const Addresses& at, std::byte*) {
    const int64_t outer = step.around.outer.length({pass.samples}), inner = step.around.inner.length({pass.samples});
    const auto* starts = at.of<const int32_t>(step.table);
    const auto* taps = reinterpret_cast<const Taps::Tap*>(starts + step.rows + 1);
    visit_cpu_precision(precision, [&]<typename T>(std::type_identity<T>) {
      const T* x = at.of<const T>(step.x);
      T* y = at.of<T>(step.y);
      for_each_block(outer * step.rows, items_in_task(inner), [&](int64_t begin, int64_t end) {
        for (int64_t line = begin, matrix = begin / step.rows, row = begin % step.rows; line < end; ++line) {
          add_taps({taps + starts[row], taps + starts[row + 1]}, x + matrix * step.sources * inner, inner,
                   y + line * inner);
          if (++row < step.rows) continue;
          row = 0;
          ++matrix;
        }
      });
    });
  });
}

}  // namespace hpctrain::models::cpu
