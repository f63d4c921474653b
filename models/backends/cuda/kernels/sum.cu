#include "models/backends/cuda/kernels/column_sums.cuh"
#include "models/backends/cuda/kernels/tiling.hpp"
#include "models/backends/cuda/ops/operators.hpp"
#include "models/ops/sum.hpp"

namespace hpctrain::models::cuda {

template <typename T, int N>
struct PlainTerms {
  static constexpr int width = N, kinds = 1;
  using Fetched = Pack<T, N>;

  __device__ __forceinline__ Fetched fetch(int64_t /*row*/, int64_t index) const { return load<T, N>(x, index); }
  __device__ __forceinline__ static float term(const Fetched& pack, int /*kind*/, int i) { return pack[i]; }

  const void* x;
};

namespace {

/// One launch that sums a plain array, whose type is that of activations under `precision`.
struct PlainSums {
  PlainSums(const Queue& queue, Precision of, int64_t outer, int64_t rows, int64_t columns, bool may_cut)
      : precision(of),
        width(pack_width(of, columns == 1 ? rows : columns)),
        teams(queue, outer, rows, columns, width, may_cut) {}

  void run(const Queue& queue, const void* x, const SumTarget& target) const {
    visit_pack(precision, width, [&]<typename T, int N>(Pack<T, N>) {
      launch(column_sums_kernel<PlainTerms<T, N>>, "column_sums_kernel", queue, teams.grid, teams, {x}, target, {});
    });
  }

  Precision precision;
  int width;
  ColumnTeams teams;
};

}  // namespace

void sum_chunks(const Queue& queue, int64_t outer, int64_t chunks, int64_t columns, float* partials,
                const SumTarget& target) {
  PlainSums(queue, Precision::fp32, outer, chunks, columns, false).run(queue, partials, target);
}

std::unique_ptr<Operator> operator_for(const Sum& step, const OperatorContext& context) {
  const Queue queue = context.queue;
  const Precision precision = context.options.precision;
  const auto size = [=](int64_t samples) { return PassSize{samples, context.options.micro_batch, precision}; };
  const auto first_sums = [=](const PassSize& pass) {
    return PlainSums(queue, step.x_element == Element::activation ? precision : Precision::fp32,
                     step.outer.length(pass), step.reduced.length(pass), step.inner.length(pass), true);
  };
  const size_t bytes = context.largest_need([&](int64_t samples) {
    const PassSize pass = size(samples);
    const int64_t chunks = first_sums(pass).teams.chunks.value();
    return chunks == 1 ? 0 : sizeof(float) * step.outer.length(pass) * chunks * step.inner.length(pass);
  });
  return as_operator(bytes, [=](const Pass& run, const Addresses& at, std::byte* workspace) {
    const PassSize pass = size(run.samples);
    const PlainSums sums = first_sums(pass);
    const SumTarget target{{at.of<void>(step.y), step.y_element, precision}, step.accumulates};
    const int64_t chunks = sums.teams.chunks.value();
    if (chunks == 1) return sums.run(queue, at.of<void>(step.x), target);
    auto* partials = reinterpret_cast<float*>(workspace);
    sums.run(queue, at.of<void>(step.x), {AnyFloatArray(partials)});
    sum_chunks(queue, step.outer.length(pass), chunks, step.inner.length(pass), partials, target);
  });
}

}  // namespace hpctrain::models::cuda
