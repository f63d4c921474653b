#include "models/backends/common/elementwise.hpp"
#include "models/backends/cuda/kernels/indexing.hpp"
#include "models/backends/cuda/kernels/launch.cuh"
#include "models/backends/cuda/kernels/numbers.cuh"
#include "models/backends/cuda/ops/operators.hpp"

// One kernel for each width of pack runs every formula on every element type, so that a formula adds only its own few
// instructions to the build. All threads take the same branches.

namespace hpctrain::models::cuda {

struct ElementwiseWork {
  static constexpr int inputs = 3;  ///< x, other and dy
  struct Loop {
    Divisor length{1};
    int64_t strides[inputs]{};
  };

  int formula = 0;
  Elementwise::Result result{};
  float constant = 0;
  AnyFloatArray from[inputs], y;
  bool repeats[inputs]{};  ///< whether one number serves a whole pack
  int64_t packs = 0;
  int outermost = 0;
  Loop loops[max_axes];  ///< They count packs, and the innermost comes first.
};

/// A pack of any type, as it was loaded. It is unpacked only once all of a thread's loads are under way.
template <int N>
struct LoadedPack {
  __device__ __forceinline__ void fetch(const AnyFloatArray& from, bool repeats, int64_t index) {
    if (N == 1 || repeats) {
      words[0] = from.is_narrow() ? static_cast<const uint16_t*>(from.data)[index]
                                  : static_cast<const uint32_t*>(from.data)[index];
    } else if (from.is_narrow()) {
      copy(load<uint32_t, (N + 1) / 2>(from.data, index / 2));
    } else {
      copy(load<uint32_t, N>(from.data, index));
    }
  }

  template <int count>
  __device__ __forceinline__ void copy(const Pack<uint32_t, count>& pack) {
#pragma unroll
    for (int i = 0; i < count; ++i) words[i] = pack.values[i];
  }

  __device__ __forceinline__ float get(const AnyFloatArray& from, bool repeats, int i) const {
    const auto at = [&](int j) {
      if (from.is_fp16) return widen_bits<Float16>(words[j / 2] >> (j % 2 * 16));
      return float_from_bits(!from.is_bf16 ? words[j] : j % 2 == 0 ? words[j / 2] << 16 : words[j / 2] & 0xffff0000U);
    };
    return repeats ? at(0) : at(i);
  }

  uint32_t words[N] = {};
};

/// A thread takes several narrow packs at once, to have enough loads in flight.
template <int N>
inline constexpr int elementwise_packs = N == 1 ? 4 : 1;

template <int N>
__global__ void __launch_bounds__(block_threads) elementwise_kernel(ElementwiseWork work) {
  constexpr int packs = elementwise_packs<N>, inputs = ElementwiseWork::inputs;
#pragma unroll 1
  for (int64_t first = grid_thread(); first < work.packs; first += packs * grid_threads()) {
    LoadedPack<N> loaded[packs][inputs];
#pragma unroll
    for (int p = 0; p < packs; ++p) {
      int64_t rest = min(first + p * grid_threads(), work.packs - 1), offsets[inputs] = {};
#pragma unroll 1
      for (int loop = 0; loop <= work.outermost; ++loop) {
        const int64_t turn = loop == work.outermost ? rest : work.loops[loop].length.divide(rest);
#pragma unroll
        for (int k = 0; k < inputs; ++k) offsets[k] += turn * work.loops[loop].strides[k];
      }
#pragma unroll
      for (int k = 0; k < inputs; ++k) {
        if (work.from[k].data != nullptr) loaded[p][k].fetch(work.from[k], work.repeats[k], offsets[k]);
      }
    }

    float values[inputs][packs * N], y[packs * N] = {};
#pragma unroll
    for (int k = 0; k < inputs; ++k) {
#pragma unroll
      for (int i = 0; i < packs * N; ++i) values[k][i] = loaded[i / N][k].get(work.from[k], work.repeats[k], i % N);
    }
    visit_formula(work.formula, work.result, [&](auto formula) {
#pragma unroll
      for (int i = 0; i < packs * N; ++i) y[i] = formula({values[0][i], values[1][i], work.constant}, values[2][i]);
    });

#pragma unroll
    for (int p = 0; p < packs; ++p) {
      const int64_t pack = first + p * grid_threads();
      if (pack < work.packs) store_rounded<N>(work.y, pack * N, [&](int i) { return y[p * N + i]; });
    }
  }
}

namespace {

/// The widest pack that the innermost loop holds a whole number of, if each input runs along that loop or stands still.
int elementwise_width(const LoopNest& nest, bool has_narrow) {
  const int inner = nest.loops - 1;
  if (std::max({nest.strides[0][inner], nest.strides[1][inner], nest.strides[2][inner]}) > 1) return 1;
  if (has_narrow && nest.lengths[inner] % 8 == 0) return 8;
  return nest.lengths[inner] % 4 == 0 ? 4 : 1;
}

template <int N>
void launch_elementwise(const Queue& queue, const LoopNest& nest, ElementwiseWork work) {
  work.outermost = nest.loops - 1;
  work.packs = 1;
  for (int loop = 0, width = N; loop < nest.loops; ++loop, width = 1) {
    const int source = work.outermost - loop;
    work.loops[loop].length = Divisor(nest.lengths[source] / width);
    work.packs *= nest.lengths[source] / width;
    for (int k = 0; k < ElementwiseWork::inputs; ++k) work.loops[loop].strides[k] = nest.strides[k][source] * width;
  }
  for (int k = 0; k < ElementwiseWork::inputs; ++k) work.repeats[k] = work.loops[0].strides[k] == 0;
  launch(elementwise_kernel<N>, "elementwise_kernel", queue,
         flat_grid(queue, ceil_div(work.packs, elementwise_packs<N>)), work);
}

}  // namespace

std::unique_ptr<Operator> operator_for(const Elementwise& step, const OperatorContext& context) {
  const int formula = formula_index(step.formula);
  return as_operator(0, [=](const Pass& pass, const Addresses& at, std::byte*) {
    const auto numbers = [&](const Elementwise::Array& array) {
      return AnyFloatArray(at.of<void>(array.buffer), array.type.element, context.options.precision);
    };
    const ElementwiseWork work{
        formula, step.result, step.constant, {numbers(step.x), numbers(step.other), numbers(step.dy)}, numbers(step.y)};
    const LoopNest nest(step, {pass.samples, context.options.micro_batch, context.options.precision});
    const int width = elementwise_width(nest, work.from[0].is_narrow() || work.y.is_narrow());
    if (width == 8) return launch_elementwise<8>(context.queue, nest, work);
    if (width == 4) return launch_elementwise<4>(context.queue, nest, work);
    launch_elementwise<1>(context.queue, nest, work);
  });
}

}  // namespace hpctrain::models::cuda
