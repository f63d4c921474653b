#include "models/backends/as_operator.hpp"
#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/ops/concat.hpp"

namespace hpctrain::models::cpu {

OperatorPointer operator_for(const CopySlice& step, const OperatorOptions& options) {
  const Precision precision = precision_of(step.element, options.precision);
  return as_operator(0, [step, precision](const Pass& pass, const Addresses& at, std::byte*) {
    const CopySlice::Runs runs = step.runs({pass.samples});
    visit_cpu_precision(precision, [&]<typename T>(std::type_identity<T>) {
      const T* from = at.of<const T>(step.from);
      T* to = at.of<T>(step.to);
      for_each_block(runs.rows * runs.length, task_elements, [&](int64_t begin, int64_t end) {
        for (int64_t row = begin / runs.length, column = begin % runs.length; begin < end; ++row, column = 0) {
          const int64_t count = std::min(runs.length - column, end - begin);
          T* place = to + row * runs.to_pitch + runs.to_start + column;
          if (from) std::copy_n(from + row * runs.from_pitch + runs.from_start + column, count, place);
          if (!from) std::fill_n(place, count, T(0.0F));
          begin += count;
        }
      });
    });
  });
}

}  // namespace hpctrain::models::cpu
