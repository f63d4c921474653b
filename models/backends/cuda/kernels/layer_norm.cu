#include "models/backends/cuda/kernels/column_sums.cuh"
#include "models/backends/cuda/kernels/rows.cuh"
#include "models/backends/cuda/ops/operators.hpp"
#include "models/ops/layer_norm.hpp"

namespace hpctrain::models::cuda {

template <typename T, int N>
__global__ void __launch_bounds__(block_threads)
    layer_norm_kernel(Rows rows, float eps, const T* xs, ByColumn weights, ByColumn biases, T* ys, float* statistics) {
  const float share = 1.0F / rows.columns;
  for_each_row<T, N>(rows, [&](const Row<T, N>& row) {
    // Summing the distances from a row's first value keeps a large mean from costing digits.
    const auto first = static_cast<float>(xs[row.index * rows.columns]);
    const float mean = first + row.sum([&](float x) { return x - first; }, xs) * share;
    const float scale = 1 / sqrtf(row.sum([&](float x) { return (x - mean) * (x - mean); }, xs) * share + eps);
    const auto y = [&](float x, float weight, float bias) { return (x - mean) * scale * weight + bias; };
    row.write(ys, y, xs, weights, biases);
    if (statistics != nullptr && row.is_live && row.lane == 0)
      store(statistics, 2 * row.index, Pack<float, 2>{{mean, scale}});
  });
}

template <typename T, int N>
__global__ void __launch_bounds__(block_threads)
    layer_norm_backward_kernel(Rows rows, const T* xs, ByColumn weights, const float* statistics, const T* dys,
                               const T* more_dxs, T* dxs) {
  const float share = 1.0F / rows.columns;
  for_each_row<T, N>(rows, [&](const Row<T, N>& row) {
    const float mean = statistics[2 * row.index], scale = statistics[2 * row.index + 1];
    const auto with_normal = [&](float x, float dy, float weight) { return dy * weight * ((x - mean) * scale); };
    const float dot = row.sum(with_normal, xs, dys, weights) * share;
    const float average = row.sum([](float dy, float weight) { return dy * weight; }, dys, weights) * share;
    const auto dx = [&](float x, float dy, float weight) {
      return (dy * weight - average - (x - mean) * scale * dot) * scale;
    };
    if (more_dxs == nullptr) return row.write(dxs, dx, xs, dys, weights);
    const auto whole_dx = [&](float x, float dy, float weight, float more) { return dx(x, dy, weight) + more; };
    row.write(dxs, whole_dx, xs, dys, weights, more_dxs);
  });
}

/// What each element adds to the weight's gradient, and to the bias's.
template <typename T, int N>
struct LayerNormTerms {
  static constexpr int width = N, kinds = 2;
  struct Fetched {
    Pack<T, N> x, dy;
    Pack<float, 2> statistics;
  };

  __device__ __forceinline__ Fetched fetch(int64_t row, int64_t index) const {
    return {load<T, N>(x, index), load<T, N>(dy, index), load<float, 2>(statistics, 2 * row)};
  }
  __device__ __forceinline__ static float term(const Fetched& in, int kind, int i) {
    return kind == 0 ? in.dy[i] * ((in.x[i] - in.statistics[0]) * in.statistics[1]) : in.dy[i];
  }

  const void *x, *dy;
  const float* statistics;
};

std::unique_ptr<Operator> operator_for(const LayerNormForward& step, const OperatorContext& context) {
  return as_operator(0, [=](const Pass& pass, const Addresses& at, std::byte*) {
    const Rows rows(context.options.precision, pass.samples * step.rows, step.columns);
    visit_pack(context.options.precision, rows.width, [&]<typename T, int N>(Pack<T, N>) {
      launch(layer_norm_kernel<T, N>, "layer_norm_kernel", context.queue, rows.grid(context.queue), rows, step.eps,
             at.of<T>(step.x), {at.of<float>(step.weight)}, {at.of<float>(step.bias)}, at.of<T>(step.y),
             at.of<float>(step.statistics));
    });
  });
}

/// The workspace holds each chunk's sums for the weight, and then those for the bias.
std::unique_ptr<Operator> operator_for(const LayerNormBackward& step, const OperatorContext& context) {
  const Queue queue = context.queue;
  const Precision precision = context.options.precision;
  const auto teams_for = [=](int64_t samples) {
    return ColumnTeams(queue, 1, samples * step.rows, step.columns, pack_width(precision, step.columns), true);
  };
  const size_t half = context.largest_need([&](int64_t samples) {
    return static_cast<size_t>(
        round_up(sizeof(float) * teams_for(samples).chunks.value() * step.columns, memory_alignment));
  });
  return as_operator(2 * half, [=](const Pass& pass, const Addresses& at, std::byte* workspace) {
    const Rows rows(precision, pass.samples * step.rows, step.columns);
    const ColumnTeams teams = teams_for(pass.samples);
    const int64_t chunks = teams.chunks.value();
    const SumTarget gradients[] = {{AnyFloatArray(at.of<float>(step.dweight)), true},
                                   {AnyFloatArray(at.of<float>(step.dbias)), true}};
    float* const partials[] = {reinterpret_cast<float*>(workspace), reinterpret_cast<float*>(workspace + half)};
    const auto target = [&](int kind) {
      return chunks == 1 ? gradients[kind] : SumTarget{AnyFloatArray(partials[kind])};
    };
    const float* statistics = at.of<float>(step.statistics);
    visit_pack(precision, rows.width, [&]<typename T, int N>(Pack<T, N>) {
      const T *x = at.of<T>(step.x), *dy = at.of<T>(step.dy);
      if (step.dx) {
        launch(layer_norm_backward_kernel<T, N>, "layer_norm_backward_kernel", queue, rows.grid(queue), rows, x,
               {at.of<float>(step.weight)}, statistics, dy, at.of<T>(step.more_dx), at.of<T>(step.dx));
      }
      if (step.dweight || step.dbias) {
        launch(column_sums_kernel<LayerNormTerms<T, N>>, "column_sums_kernel", queue, teams.grid, teams,
               {x, dy, statistics}, target(0), target(1));
      }
    });
    for (int kind = 0; chunks > 1 && kind < 2; ++kind) {
      if (gradients[kind].y.data != nullptr)
        sum_chunks(queue, 1, chunks, step.columns, partials[kind], gradients[kind]);
    }
  });
}

}  // namespace hpctrain::models::cuda
