#include "models/ops/softmax.hpp"

#include "models/backends/as_operator.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/backends/cpu/ops/rows.hpp"
#include "models/ops/scalar_math.hpp"

namespace hpctrain::models::cpu {

OperatorPointer operator_for(const SoftmaxForward& step, const OperatorOptions& options) {
  const auto tasks = [=](int64_t samples) { return RowTasks{samples * step.rows, step.columns, 1}; };
  const size_t bytes = tasks(largest_pass(options)).workspace_bytes();
  return as_operator(bytes, [=](const Pass& pass, const Addresses& at, std::byte* workspace) {
    tasks(pass.samples).for_each_group(workspace, [&](const RowGroup& rows) {
      float* x = rows.read(0, activations(at, step.x, options));
      const PerRow top = rows.max([&](int64_t i, int) { return x[i]; });
      const PerRow total = rows.sum([&](int64_t i, int row) { return x[i] = exp_of_negative(x[i] - top[row]); });
      rows.for_each([&](int64_t i, int row) { x[i] /= total[row]; });
      rows.write(x, activations(at, step.y, options));
    });
  });
}

OperatorPointer operator_for(const SoftmaxBackward& step, const OperatorOptions& options) {
  const auto tasks = [=](int64_t samples) { return RowTasks{samples * step.rows, step.columns, 2}; };
  const size_t bytes = tasks(largest_pass(options)).workspace_bytes();
  return as_operator(bytes, [=](const Pass& pass, const Addresses& at, std::byte* workspace) {
    tasks(pass.samples).for_each_group(workspace, [&](const RowGroup& rows) {
      const float* y = rows.read(0, activations(at, step.y, options));
      float* dy = rows.read(1, activations(at, step.dy, options));
      const PerRow dot = rows.sum([&](int64_t i, int) { return dy[i] * y[i]; });
      rows.for_each([&](int64_t i, int row) { dy[i] = y[i] * (dy[i] - dot[row]); });
      rows.write(dy, activations(at, step.dx, options));
    });
  });
}

}  // namespace hpctrain::models::cpu
