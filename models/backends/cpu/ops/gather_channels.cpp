#include "models/ops/gather_channels.hpp"

#include "models/backends/as_operator.hpp"
#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"

namespace hpctrain::models::cpu {

OperatorPointer operator_for(const GatherChannels& step, const OperatorOptions& options) {
  return as_operator(0, [step, precision = options.precision](const Pass& pass, const Addresses& at, std::byte*) {
    const auto* table = at.of<const int32_t>(step.table);
    visit_cpu_precision(precision, [&]<typename T>(std::type_identity<T>) {
      const T* x = at.of<const T>(step.x);
      T* y = at.of<T>(step.y);
      for_each_block(pass.samples * step.positions, items_in_task(step.to_channels), [&](int64_t begin, int64_t end) {
        for (int64_t position = begin; position < end; ++position) {
          const T* from = x + position * step.from_channels;
          for (int64_t c = 0; c < step.to_channels; ++c)
            y[position * step.to_channels + c] = table[c] < 0 ? T(0.0F) : from[table[c]];
        }
      });
    });
  });
}

}  // namespace hpctrain::models::cpu
