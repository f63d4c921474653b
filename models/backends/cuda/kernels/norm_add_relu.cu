#include "models/backends/common/shared_norm.hpp"
#include "models/backends/cuda/kernels/channel_affine.cuh"
#include "models/backends/cuda/ops/norm_act.hpp"
#include "models/ops/norm_add_relu.hpp"

// A thread takes the channels of one byte of the mask. `norms` is 2 if the shortcut has a norm, and else 1.

namespace hpctrain::models::cuda {

template <typename T>
using MaskPack = Pack<T, mask_width>;

/// As many rows as a thread has registers for, if each takes so many packs.
template <typename T>
__host__ __device__ constexpr int rows_of_packs(int packs) {
  return (sizeof(T) == 2 ? 12 : 6) / packs;
}

/// If the shortcut has no norm, its `x` is the residual.
template <typename T, int norms>
__global__ void __launch_bounds__(block_threads, 2)
    norm_add_relu_kernel(Tiling tiling, NormActOperands branch, NormActOperands shortcut, void* y, uint8_t* mask) {
  struct Row {
    MaskPack<T> x, other;
  };
  const ThreadSlice slice(tiling);
  if (slice.empty()) return;
  const ChannelAffine<mask_width> affine(branch, tiling, slice), other_affine(shortcut, tiling, slice);
  const auto fetch = [&](int64_t index) {
    return Row{load<T, mask_width>(branch.x, index), load<T, mask_width>(shortcut.x, index)};
  };
  slice.for_each<rows_of_packs<T>(3)>(fetch, [&](int64_t index, const Row& row) {
    unsigned bits = 0;
    store(y, index, pack_of<T, mask_width>([&](int i) {
            const float z = affine(i, row.x[i]) + (norms == 2 ? other_affine(i, row.other[i]) : row.other[i]);
            bits |= z <= 0 ? 0 : 1U << i;
            return z <= 0 ? 0.0F : z;
          }));
    if (mask != nullptr) mask[static_cast<uint64_t>(index) / mask_width] = static_cast<uint8_t>(bits);
  });
}

struct NormAddReluGradients {
  struct Norm {
    NormActOperands operands;
    Sums* partials;
    float* dx_coefficients;
    void* dx;
  };

  const void *dy, *more_dy;
  const uint8_t* mask;
  void* dsum;
  Norm norms[2];
};

/// Writes dsum, and for each norm the partial sums of dsum and of dsum * (x - mean).
template <typename T, int norms>
__global__ void __launch_bounds__(block_threads, 2) relu_mask_backward_kernel(Tiling tiling, NormAddReluGradients of) {
  constexpr int N = mask_width;
  struct Row {
    MaskPack<T> dy, more_dy, x[norms];
    unsigned bits;
  };
  const ThreadSlice slice(tiling);
  float sums[N] = {}, products[norms][N] = {};
  if (!slice.empty()) {
    MaskPack<float> means[norms];
#pragma unroll
    for (int n = 0; n < norms; ++n)
      means[n] = load<float, N>(of.norms[n].operands.statistics, tiling.pair_at(slice.group, slice.channel));
    const auto fetch = [&](int64_t index) {
      Row row{load<T, N>(of.dy, index)};
      if (of.more_dy != nullptr) row.more_dy = load<T, N>(of.more_dy, index);
#pragma unroll
      for (int n = 0; n < norms; ++n) row.x[n] = load<T, N>(of.norms[n].operands.x, index);
      row.bits = of.mask[static_cast<uint64_t>(index) / N];
      return row;
    };
    slice.for_each<rows_of_packs<T>(2 * norms + 2)>(fetch, [&](int64_t index, const Row& row) {
      const auto dsum =
          pack_of<T, N>([&](int i) { return (row.bits >> i & 1) != 0 ? row.dy[i] + row.more_dy[i] : 0.0F; });
      store(of.dsum, index, dsum);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        sums[i] += dsum[i];
#pragma unroll
        for (int n = 0; n < norms; ++n) products[n][i] += dsum[i] * (row.x[n][i] - means[n][i]);
      }
    });
  }
  store_partials<N>(tiling, slice, of.norms[0].partials, [&](int i) { return Sums{sums[i], products[0][i]}; });
  if constexpr (norms == 2) {
    __syncthreads();
    store_partials<N>(tiling, slice, of.norms[1].partials, [&](int i) { return Sums{sums[i], products[1][i]}; });
  }
}

/// `norm_backward` for both norms, which reads dsum once.
template <typename T>
__global__ void __launch_bounds__(block_threads, 2) two_norms_backward_kernel(Tiling tiling, NormAddReluGradients of) {
  constexpr int N = mask_width;
  struct Row {
    MaskPack<T> dsum, x[2];
  };
  const ThreadSlice slice(tiling);
  if (slice.empty()) return;
  NormPack<N> terms[2];
#pragma unroll
  for (int n = 0; n < 2; ++n) {
    const NormActOperands& norm = of.norms[n].operands;
    terms[n] = {{norm.x, norm.weight, norm.statistics, of.norms[n].dx_coefficients},
                slice.group,
                tiling.channels,
                slice.channel};
  }
  const auto fetch = [&](int64_t index) {
    return Row{load<T, N>(of.dsum, index),
               {load<T, N>(of.norms[0].operands.x, index), load<T, N>(of.norms[1].operands.x, index)}};
  };
  slice.for_each<rows_of_packs<T>(6)>(fetch, [&](int64_t index, const Row& row) {
#pragma unroll
    for (int n = 0; n < 2; ++n)
      store(of.norms[n].dx, index, pack_of<T, N>([&](int i) { return terms[n](i, row.dsum[i], row.x[n][i]); }));
  });
}

namespace {

/// For each norm the workspace holds the partial sums, and then the coefficients of `norm_dx`.
class NormAddReluBackwardOperator final : public Operator {
 public:
  NormAddReluBackwardOperator(const NormAddReluBackward& step, OperatorContext context)
      : step_(step), spec_(step.norms.front().spec), context_(std::move(context)) {
    partials_bytes_ = context_.largest_need([&](int64_t samples) { return summing(samples).partials_bytes(); });
    bytes_each_ = partials_bytes_ + context_.largest_need([&](int64_t samples) {
      return sizeof(float) * summing(samples).groups * 2 * spec_.shape.channels;
    });
  }

  size_t workspace_bytes() const override { return step_.norms.size() * bytes_each_; }

  void run(const Pass& pass, const Addresses& at, std::byte* workspace) override {
    const NormAddReluGradients of = addresses(at, workspace, nullptr);
    take_sums(pass, at, of, pass.samples);
    write_dx(pass, of);
  }
  void start_shared(const Pass& pass, const Addresses& at, std::byte* workspace, const SharedSums& sums) override {
    take_sums(pass, at, addresses(at, workspace, &sums), sums.share.samples);
  }
  void finish_shared(const Pass& pass, const Addresses& at, std::byte* workspace, const SharedSums& sums) override {
    write_dx(pass, addresses(at, workspace, &sums));
  }

 private:
  Tiling summing(int64_t samples) const {
    return norm_act_tiling(spec_, context_, samples, summing_blocks, mask_width).reversed();
  }

  NormAddReluGradients addresses(const Addresses& at, std::byte* workspace, const SharedSums* shared) const {
    NormAddReluGradients of{at.of<void>(step_.dy), at.of<void>(step_.more_dy), at.of<uint8_t>(step_.mask),
                            at.of<void>(step_.dsum())};
    const int64_t channels = spec_.shape.channels;
    for (size_t n = 0; n < step_.norms.size(); ++n, workspace += bytes_each_) {
      float* dx_coefficients = shared != nullptr ? shared_dx_coefficients(sums_of_norm(*shared, channels, n), channels)
                                                 : reinterpret_cast<float*>(workspace + partials_bytes_);
      of.norms[n] = {operands_of(step_.norms[n].spec, at), reinterpret_cast<Sums*>(workspace), dx_coefficients,
                     at.of<void>(step_.norms[n].dx)};
      of.norms[n].operands.dy = of.dsum;
    }
    return of;
  }

  /// `all_samples` includes those of the ranks that share the micro-batch.
  void take_sums(const Pass& pass, const Addresses& at, const NormAddReluGradients& of, int64_t all_samples) const {
    const Tiling tiling = summing(pass.samples);
    visit_precision(tiling.precision, [&]<typename T>(std::type_identity<T>) {
      launch(step_.norms.size() == 2 ? relu_mask_backward_kernel<T, 2> : relu_mask_backward_kernel<T, 1>,
             "relu_mask_backward_kernel", context_.queue, tiling.grid(), tiling, of);
    });
    for (size_t n = 0; n < step_.norms.size(); ++n) {
      const NormActBackward& norm = step_.norms[n];
      gather_affine_gradients(context_.queue, tiling, channels_in_norm_group(norm.spec), of.norms[n].operands,
                              of.norms[n].partials,
                              {at.of<float>(norm.dweight), at.of<float>(norm.dbias), of.norms[n].dx_coefficients,
                               static_cast<double>(all_samples) / static_cast<double>(pass.samples)});
    }
  }

  void write_dx(const Pass& pass, const NormAddReluGradients& of) const {
    if (of.norms[0].dx != nullptr && of.norms[1].dx != nullptr) {
      const Tiling tiling = norm_act_tiling(spec_, context_, pass.samples, mapping_blocks, mask_width);
      return visit_precision(tiling.precision, [&]<typename T>(std::type_identity<T>) {
        launch(two_norms_backward_kernel<T>, "two_norms_backward_kernel", context_.queue, tiling.grid(), tiling, of);
      });
    }
    for (const NormAddReluGradients::Norm& norm : of.norms) {
      if (norm.dx == nullptr) continue;
      norm_backward(context_.queue, norm_act_tiling(spec_, context_, pass.samples, mapping_blocks), norm.operands,
                    norm.dx_coefficients, norm.dx);
    }
  }

  NormAddReluBackward step_;
  NormAct spec_;
  OperatorContext context_;
  size_t partials_bytes_ = 0, bytes_each_ = 0;
};

}  // namespace

std::unique_ptr<Operator> operator_for(const NormAddReluForward& step, const OperatorContext& context) {
  const NormAct shortcut = step.norms.size() == 2 ? step.norms[1] : NormAct{.x = step.residual};
  return as_operator(0, [=](const Pass& pass, const Addresses& at, std::byte*) {
    const Tiling tiling = norm_act_tiling(step.norms[0], context, pass.samples, mapping_blocks, mask_width);
    visit_precision(tiling.precision, [&]<typename T>(std::type_identity<T>) {
      launch(step.norms.size() == 2 ? norm_add_relu_kernel<T, 2> : norm_add_relu_kernel<T, 1>, "norm_add_relu_kernel",
             context.queue, tiling.grid(), tiling, operands_of(step.norms[0], at), operands_of(shortcut, at),
             at.of<void>(step.y), at.of<uint8_t>(step.mask));
    });
  });
}

std::unique_ptr<Operator> operator_for(const NormAddReluBackward& step, const OperatorContext& context) {
  return std::make_unique<NormAddReluBackwardOperator>(step, context);
}

}  // namespace hpctrain::models::cuda
