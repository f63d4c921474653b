#include "models/backends/cuda/kernels/rows.cuh"
#include "models/backends/cuda/ops/operators.hpp"
#include "models/ops/softmax.hpp"

namespace hpctrain::models::cuda {

template <typename T, int N>
__global__ void __launch_bounds__(block_threads) softmax_kernel(Rows rows, const T* xs, T* ys) {
  for_each_row<T, N>(rows, [&](const Row<T, N>& row) {
    const float top = row.max([](float x) { return x; }, xs);
    const float scale = 1 / row.sum([&](float x) { return expf(x - top); }, xs);
    const auto y = [&](float x) { return expf(x - top) * scale; };
    row.write(ys, y, xs);
  });
}

template <typename T, int N>
__global__ void __launch_bounds__(block_threads) softmax_backward_kernel(Rows rows, const T* ys, const T* dys, T* dxs) {
  for_each_row<T, N>(rows, [&](const Row<T, N>& row) {
    const float dot = row.sum([](float y, float dy) { return y * dy; }, ys, dys);
    const auto dx = [&](float y, float dy) { return y * (dy - dot); };
    row.write(dxs, dx, ys, dys);
  });
}

std::unique_ptr<Operator> operator_for(const SoftmaxForward& step, const OperatorContext& context) {
  return as_operator(0, [=](const Pass& pass, const Addresses& at, std::byte*) {
    const Rows rows(context.options.precision, pass.samples * step.rows, step.columns);
    visit_pack(context.options.precision, rows.width, [&]<typename T, int N>(Pack<T, N>) {
      launch(softmax_kernel<T, N>, "softmax_kernel", context.queue, rows.grid(context.queue), rows, at.of<T>(step.x),
             at.of<T>(step.y));
    });
  });
}

std::unique_ptr<Operator> operator_for(const SoftmaxBackward& step, const OperatorContext& context) {
  return as_operator(0, [=](const Pass& pass, const Addresses& at, std::byte*) {
    const Rows rows(context.options.precision, pass.samples * step.rows, step.columns);
    visit_pack(context.options.precision, rows.width, [&]<typename T, int N>(Pack<T, N>) {
      launch(softmax_backward_kernel<T, N>, "softmax_backward_kernel", context.queue, rows.grid(context.queue), rows,
             at.of<T>(step.y), at.of<T>(step.dy), at.of<T>(step.dx));
    });
  });
}

}  // namespace hpctrain::models::cuda
