#include "models/ops/sum.hpp"

#include "models/backends/cpu/device/float_tiles.hpp"
#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"

namespace hpctrain::models::cpu {
namespace {

/// Sums x[outer][reduced][inner] to y[outer][chunks][inner], where a chunk is `chunk_rows` along `reduced`.
struct ChunkSums {
  static constexpr int64_t strip_columns = 512;

  int64_t chunks() const { return ceil_div(reduced, chunk_rows); }

  void run(AnyFloatArray x, AnyFloatArray y, bool accumulates) const {
    const int64_t strips = ceil_div(inner, strip_columns), each = chunks();
    const int64_t block = items_in_task(std::min(reduced, chunk_rows) * std::min(inner, strip_columns));
    for_each_block(outer * each * strips, block, [&](int64_t begin, int64_t end) {
      // Neighbouring items have neighbouring results, which are stored together.
      float results[2 * strip_columns];
      int64_t strip = begin % strips, chunk = begin / strips % each, slice = begin / strips / each;
      int64_t next = begin / strips * inner + strip * strip_columns, held = 0;
      for (int64_t item = begin; item < end; ++item) {
        const int64_t first = (slice * reduced + chunk * chunk_rows) * inner + strip * strip_columns;
        const int64_t rows = std::min(chunk_rows, reduced - chunk * chunk_rows);
        const int64_t columns = std::min(strip_columns, inner - strip * strip_columns);
        if (x.is_bf16) {
          sum_rows(static_cast<const BFloat16*>(x.data) + first, rows, columns, results + held);
        } else {
          sum_rows(static_cast<const float*>(x.data) + first, rows, columns, results + held);
        }
        held += columns;
        if (held >= strip_columns || item + 1 == end) {
          for (int64_t i = 0; accumulates && i < held; ++i) results[i] += static_cast<float*>(y.data)[next + i];
          narrow(results, y, next, held);
          next += std::exchange(held, 0);
        }
        if (++strip < strips) continue;
        strip = 0;
        if (++chunk == each) chunk = 0, ++slice;
      }
    });
  }

  template <typename T>
  void sum_rows(const T* x, int64_t rows, int64_t columns, float* results) const {
    if (columns < 8 && rows < 32) {
      for (int64_t column = 0; column < columns; ++column) {
        float sum = 0;
        for (int64_t row = 0; row < rows; ++row) sum += static_cast<float>(x[row * inner + column]);
        results[column] = sum;
      }
      return;
    }
    // Short rows are taken 16 side by side, which fills whole vectors.
    const int64_t abreast = inner <= strip_columns / 16 && rows >= 32 ? 16 : 1, width = abreast * columns;
    double sums[strip_columns];
    std::fill_n(sums, width, 0.0);
    for (int64_t row = 0; row < rows; row += abreast) {
      const int64_t count = std::min(abreast, rows - row) * columns;
      for (int64_t i = 0; i < count; ++i) sums[i] += static_cast<float>(x[row * inner + i]);
    }
    for (int64_t half = width / 2; half >= columns; half /= 2) {
      for (int64_t i = 0; i < half; ++i) sums[i] += sums[half + i];
    }
    convert(sums, results, columns);
  }

  int64_t outer, reduced, inner, chunk_rows;
};

/// A long sum is cut into chunks, so that threads can share it. The workspace holds the chunks' sums.
class SumOperator final : public Operator {
 public:
  SumOperator(const Sum& step, OperatorOptions options) : step_(step), options_(std::move(options)) {}

  size_t workspace_bytes() const override {
    size_t bytes = 0;
    for (const int64_t samples : options_.pass_sizes) {
      const ChunkSums sums = first_sums(samples);
      if (sums.chunks() > 1) bytes = std::max(bytes, sizeof(float) * sums.outer * sums.chunks() * sums.inner);
    }
    return bytes;
  }

  void run(const Pass& pass, const Addresses& at, std::byte* workspace) override {
    const AnyFloatArray x(at.of<void>(step_.x), step_.x_element, options_.precision);
    const AnyFloatArray y(at.of<void>(step_.y), step_.y_element, options_.precision);
    const ChunkSums sums = first_sums(pass.samples);
    if (sums.chunks() == 1) return sums.run(x, y, step_.accumulates);
    const AnyFloatArray partials(reinterpret_cast<float*>(workspace));
    sums.run(x, partials, false);
    ChunkSums{sums.outer, sums.chunks(), sums.inner, sums.chunks()}.run(partials, y, step_.accumulates);
  }

 private:
  ChunkSums first_sums(int64_t samples) const {
    const PassSize pass{samples, options_.micro_batch, options_.precision};
    const int64_t inner = step_.inner.length(pass);
    return {step_.outer.length(pass), step_.reduced.length(pass), inner,
            items_in_task(std::min(inner, ChunkSums::strip_columns))};
  }

  Sum step_;
  OperatorOptions options_;
};

}  // namespace

OperatorPointer operator_for(const Sum& step, const OperatorOptions& options) {
  return std::make_unique<SumOperator>(step, options);
}

}  // namespace hpctrain::models::cpu
