#include "models/ops/layer_norm.hpp"

#include "models/backends/as_operator.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/backends/cpu/ops/rows.hpp"

namespace hpctrain::models::cpu {
namespace {

void normalise_rows(const LayerNormForward& step, const OperatorOptions& options, const Addresses& at,
                    const RowGroup& rows) {
  float* x = rows.read(0, activations(at, step.x, options));
  const float* weight = rows.starts_task ? rows.repeat(1, at.of<float>(step.weight)) : rows.tile(1);
  const float* bias = rows.starts_task ? rows.repeat(2, at.of<float>(step.bias)) : rows.tile(2);
  const float share = 1.0F / rows.columns;

  // Summing the distances from a row's first value keeps a large mean from costing digits.
  PerRow mean;
  for (int row = 0; row < row_lanes; ++row) mean[row] = x[rows.is_short() ? row : 0];
  const PerRow distances = rows.sum([&](int64_t i, int row) { return x[i] - mean[row]; });
  for (int row = 0; row < row_lanes; ++row) mean[row] += distances[row] * share;
  PerRow scale = rows.sum([&](int64_t i, int row) { return (x[i] - mean[row]) * (x[i] - mean[row]); });
#pragma omp simd
  for (int row = 0; row < row_lanes; ++row) scale[row] = 1 / std::sqrt(scale[row] * share + step.eps);

  rows.for_each([&](int64_t i, int row) { x[i] = (x[i] - mean[row]) * scale[row] * weight[i] + bias[i]; });
  rows.write(x, activations(at, step.y, options));
  auto* statistics = at.of<float>(step.statistics);
  for (int row = 0; statistics != nullptr && row < rows.count; ++row) {
    statistics[2 * (rows.first + row)] = mean[row];
    statistics[2 * (rows.first + row) + 1] = scale[row];
  }
}

/// `sums` are the task's own: a tile of doubles for the weight's gradient, and then one for the bias's.
void differentiate_rows(const LayerNormBackward& step, const OperatorOptions& options, const Addresses& at,
                        const RowGroup& rows, double* sums) {
  float* normal = rows.read(0, activations(at, step.x, options));
  float* dy = rows.read(1, activations(at, step.dy, options));
  const float* weight = rows.starts_task ? rows.repeat(2, at.of<float>(step.weight)) : rows.tile(2);
  const float* statistics = at.of<float>(step.statistics) + 2 * rows.first;
  PerRow mean{}, scale{};
  if (rows.is_short()) {
    for (int row = 0; row < rows.count; ++row) mean[row] = statistics[2 * row], scale[row] = statistics[2 * row + 1];
  } else {
    mean.fill(statistics[0]);
    scale.fill(statistics[1]);
  }

  double* bias_sums = sums + rows.tile_floats();
  if (rows.starts_task) std::fill_n(sums, 2 * rows.tile_floats(), 0.0);
  rows.for_each([&](int64_t i, int row) {
    normal[i] = (normal[i] - mean[row]) * scale[row];
    sums[i] += dy[i] * normal[i];
    bias_sums[i] += dy[i];
    dy[i] *= weight[i];
  });
  if (!step.dx) return;

  const float share = 1.0F / rows.columns;
  const PerRow total = rows.sum([&](int64_t i, int) { return dy[i]; });
  const PerRow dot = rows.sum([&](int64_t i, int) { return dy[i] * normal[i]; });
  rows.for_each(
      [&](int64_t i, int row) { dy[i] = (dy[i] - (total[row] + normal[i] * dot[row]) * share) * scale[row]; });
  if (step.more_dx) {
    const float* more = rows.read(0, activations(at, step.more_dx, options));
    rows.for_each([&](int64_t i, int) { dy[i] += more[i]; });
  }
  rows.write(dy, activations(at, step.dx, options));
}

/// Adds the first of each task's two tiles to `gradient`, if there is one.
void add_column_sums(const RowTasks& tasks, const double* sums, float* gradient) {
  if (gradient == nullptr) return;
  const RowGroup group{tasks.columns};
  const int64_t count = tasks.count(), lanes = group.capacity(), stride = 2 * group.tile_floats();
  for_each_block(tasks.columns, items_in_task(count * lanes), [&](int64_t begin, int64_t end) {
    for (int64_t column = begin; column < end; ++column) {
      double sum = gradient[column];
      for (int64_t task = 0; task < count; ++task) {
        for (int64_t lane = 0; lane < lanes; ++lane) sum += sums[task * stride + column * lanes + lane];
      }
      gradient[column] = static_cast<float>(sum);
    }
  });
}

}  // namespace

OperatorPointer operator_for(const LayerNormForward& step, const OperatorOptions& options) {
  const auto tasks = [=](int64_t samples) { return RowTasks{samples * step.rows, step.columns, 3}; };
  const size_t bytes = tasks(largest_pass(options)).workspace_bytes();
  return as_operator(bytes, [=](const Pass& pass, const Addresses& at, std::byte* workspace) {
    tasks(pass.samples).for_each_group(workspace, [&](const RowGroup& rows) {
      normalise_rows(step, options, at, rows);
    });
  });
}

OperatorPointer operator_for(const LayerNormBackward& step, const OperatorOptions& options) {
  const auto tasks = [=](int64_t samples) { return RowTasks{samples * step.rows, step.columns, 3}; };
  const RowTasks most = tasks(largest_pass(options));
  const int64_t tile = RowGroup{step.columns}.tile_floats();
  const size_t bytes = most.workspace_bytes() + sizeof(double) * most.count() * 2 * tile;
  return as_operator(bytes, [=](const Pass& pass, const Addresses& at, std::byte* workspace) {
    auto* sums = reinterpret_cast<double*>(workspace + most.workspace_bytes());
    tasks(pass.samples).for_each_group(workspace, [&](const RowGroup& rows) {
      differentiate_rows(step, options, at, rows, sums + rows.task * 2 * tile);
    });
    add_column_sums(tasks(pass.samples), sums, at.of<float>(step.dweight));
    add_column_sums(tasks(pass.samples), sums + tile, at.of<float>(step.dbias));
  });
}

}  // namespace hpctrain::models::cpu
