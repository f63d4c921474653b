#include "models/ops/matmul.hpp"

#include <vector>

#include "models/backends/cpu/conv/gathered_gemm.hpp"
#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"

// These products are many and small, so each thread takes whole blocks of rows, and computes them in float.

namespace hpctrain::models::cpu {
namespace {

template <typename T>
class MatMulOperator final : public Operator {
 public:
  MatMulOperator(const MatMul& step, const OperatorOptions& options)
      : step_(step),
        block_rows_(std::min(step.rows(), most_rows)),
        pitch_(round_up(step.columns(), 2 * vector_lanes())),
        task_floats_(round_up((block_rows_ + pitch_) * step.depth() + block_rows_ * pitch_, 16)),
        most_tasks_(tasks_for(largest_pass(options))),
        by_rows_(step.a.strides({2}).column == 1),
        rows_(block_rows_),
        terms_(step.depth()) {
    // The first factor is copied as it lies, and the kernel follows these offsets.
    for (int64_t row = 0; row < block_rows_; ++row) rows_[row] = by_rows_ ? row * step.depth() : row;
    for (int64_t term = 0; term < step.depth(); ++term) terms_[term] = by_rows_ ? term : term * block_rows_;
  }

  size_t workspace_bytes() const override { return most_tasks_ * task_floats_ * sizeof(float); }

  void run(const Pass& pass, const Addresses& at, std::byte* workspace) override {
    const MatrixStrides a = step_.a.strides({pass.samples}), b = step_.b.strides({pass.samples});
    const T *left = at.of<const T>(step_.a.buffer), *right = at.of<const T>(step_.b.buffer);
    T* y = at.of<T>(step_.y);
    const int64_t depth = step_.depth(), columns = step_.columns();
    const int64_t blocks = step_.matrices({pass.samples}) * blocks_each(), tasks = tasks_for(pass.samples);
    for_each_task(tasks, [&](int64_t task) {
      float* dense = reinterpret_cast<float*>(workspace) + task * task_floats_;
      float *sums = dense + depth * pitch_, *values = sums + block_rows_ * pitch_;
      std::fill_n(dense, depth * pitch_, 0.0F);
      for (int64_t first = blocks * task / tasks, block = first; block < blocks * (task + 1) / tasks; ++block) {
        const int64_t matrix = block / blocks_each(), row = block % blocks_each() * block_rows_;
        const int64_t count = std::min(block_rows_, step_.rows() - row);
        if (block == first || row == 0) pack(right + matrix * b.matrix, b.row, b.column, depth, columns, dense, pitch_);
        const T* from = left + matrix * a.matrix + row * a.row;
        if (by_rows_) {
          pack(from, a.row, a.column, count, depth, values, depth);
        } else {
          pack(from, a.column, a.row, depth, count, values, block_rows_);
        }
        write_gemm({values, std::span(rows_).first(count), terms_, dense, pitch_}, sums);
        store(sums, count, y + (matrix * step_.rows() + row) * columns);
      }
    });
  }

 private:
  static constexpr int64_t most_rows = 96;

  int64_t blocks_each() const { return ceil_div(step_.rows(), block_rows_); }
  /// Each task has its own workspace, so large ones are fewer.
  int64_t tasks_for(int64_t samples) const {
    const int64_t most = std::clamp<int64_t>((int64_t{1} << 24) / task_floats_, 8, 128);
    return std::min(step_.matrices({samples}) * blocks_each(), most);
  }

  static void pack(const T* from, int64_t row_stride, int64_t column_stride, int64_t rows, int64_t columns, float* to,
                   int64_t pitch) {
    vectorised([=] {
      for (int64_t row = 0; row < rows; ++row) {
        const T* line = from + row * row_stride;
        if (column_stride == 1) convert(line, to + row * pitch, columns);
        for (int64_t i = 0; column_stride != 1 && i < columns; ++i)
          to[row * pitch + i] = static_cast<float>(line[i * column_stride]);
      }
    });
  }

  void store(const float* sums, int64_t rows, T* y) const {
    vectorised([=, columns = step_.columns(), factor = step_.factor, pitch = pitch_] {
      for (int64_t row = 0; row < rows; ++row) {
        HPCTRAIN_INDEPENDENT
        for (int64_t i = 0; i < columns; ++i) y[row * columns + i] = T(factor * sums[row * pitch + i]);
      }
    });
  }

  MatMul step_;
  int64_t block_rows_, pitch_, task_floats_, most_tasks_;
  bool by_rows_;
  std::vector<int64_t> rows_, terms_;
};

}  // namespace

OperatorPointer operator_for(const MatMul& step, const OperatorOptions& options) {
  return make_typed<MatMulOperator>(options.precision, step, options);
}

}  // namespace hpctrain::models::cpu
