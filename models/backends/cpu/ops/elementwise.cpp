#include "models/backends/common/elementwise.hpp"

#include "models/backends/cpu/device/float_tiles.hpp"
#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"

// The result is made a tile at a time. Each input is first brought into the same order, as floats, so that a formula
// needs only one plain loop.

namespace hpctrain::models::cpu {
namespace {

/// An input of an Elementwise, as though it were broadcast to the result and lay as that does.
class BroadcastInput {
 public:
  BroadcastInput(AnyFloatArray numbers, const LoopNest& nest, int input) : numbers_(numbers) {
    // Loops that only another input keeps apart are merged.
    int64_t span = 1, next_stride = -1;
    for (int loop = nest.loops; loop-- > 0; span *= nest.lengths[loop]) {
      const int64_t stride = nest.strides[input][loop];
      if (stride != next_stride) loops_[++outermost_] = {span, stride};
      next_stride = stride * nest.lengths[loop];
    }
  }

  /// `count` elements from `first` on, perhaps in `tile`.
  const float* read(int64_t first, int64_t count, float* tile) const {
    if (outermost_ == 0 && loops_[0].stride == 1) return as_floats(numbers_, first, count, tile);
    gather(outermost_, 0, first, count, tile);
    return tile;
  }

 private:
  struct Loop {
    int64_t span = 1;  ///< the result's elements in one turn
    int64_t stride = 0;
  };
  static constexpr int64_t short_run = 16;

  /// `first` counts from the start of this loop, which reads from `offset` on.
  void gather(int loop, int64_t offset, int64_t first, int64_t count, float* to) const {
    const auto [span, stride] = loops_[loop];
    const int64_t distinct = stride == 0 ? std::min(count, span) : count;
    offset += first / span * stride;
    if (loop == 0) {
      if (stride == 1) return widen(numbers_, offset, count, to);
      copy_runs(offset, stride, distinct, 1, to);
      return std::fill(to + distinct, to + count, to[0]);
    }
    for (int64_t done = 0, within = first % span; done < distinct; within = 0) {
      const int64_t runs = loop == 1 && span <= short_run && within == 0 ? (distinct - done) / span : 0;
      const int64_t length = runs > 0 ? runs * span : std::min(span - within, distinct - done);
      if (runs > 0) {
        copy_runs(offset, stride, runs, span, to + done);
      } else {
        gather(loop - 1, offset, within, length, to + done);
      }
      offset += std::max<int64_t>(runs, 1) * stride;
      done += length;
    }
    for (int64_t done = distinct; done < count; done *= 2) std::copy_n(to, std::min(done, count - done), to + done);
  }

  /// Copies runs of the innermost loop that lie `stride` apart. They are too short for a call each.
  void copy_runs(int64_t offset, int64_t stride, int64_t runs, int64_t length, float* to) const {
    const auto copy = [&](const auto* from) {
      for (int64_t i = 0; i < length; ++i, from += loops_[0].stride) {
        for (int64_t run = 0; run < runs; ++run) to[run * length + i] = static_cast<float>(from[run * stride]);
      }
    };
    if (numbers_.is_bf16) return copy(static_cast<const BFloat16*>(numbers_.data) + offset);
    copy(static_cast<const float*>(numbers_.data) + offset);
  }

  AnyFloatArray numbers_;
  Loop loops_[max_axes];  ///< innermost first
  int outermost_ = -1;
};

class ElementwiseOperator final : public Operator {
 public:
  ElementwiseOperator(const Elementwise& step, const OperatorOptions& options)
      : step_(step), precision_(options.precision), micro_batch_(options.micro_batch) {
    visit_formula(formula_index(step.formula), step.result,
                  [&]<typename Formula>(Formula) { apply_ = apply_to_tile<Formula>; });
  }

  void run(const Pass& pass, const Addresses& at, std::byte* /*workspace*/) override {
    const PassSize size{pass.samples, micro_batch_, precision_};
    const LoopNest nest(step_, size);
    const auto numbers = [&](const Elementwise::Array& array) {
      return AnyFloatArray(at.of<void>(array.buffer), array.type.element, precision_);
    };
    const BroadcastInput x(numbers(step_.x), nest, 0), other(numbers(step_.other), nest, 1),
        dy(numbers(step_.dy), nest, 2);
    const AnyFloatArray y = numbers(step_.y);
    const int64_t elements = step_.y.type.flat().length(size);
    for_each_task(ceil_div(elements, task_elements), [&](int64_t task) {
      alignas(64) float tiles[4][tile_elements];
      const int64_t end = std::min(elements, (task + 1) * task_elements);
      for (int64_t first = task * task_elements; first < end; first += tile_elements) {
        const int64_t count = std::min(tile_elements, end - first);
        float* results = y.is_bf16 ? tiles[3] : static_cast<float*>(y.data) + first;
        apply_(x.read(first, count, tiles[0]), step_.other.buffer ? other.read(first, count, tiles[1]) : zeros,
               step_.dy.buffer ? dy.read(first, count, tiles[2]) : zeros, step_.constant, count, results);
        if (y.is_bf16) narrow(results, y, first, count);
      }
    });
  }

 private:
  static constexpr int64_t tile_elements = 1024;
  static constexpr float zeros[tile_elements] = {};

  template <typename Formula>
  static void apply_to_tile(const float* x, const float* other, const float* dy, float constant, int64_t count,
                            float* y) {
    vectorised([=] {
      HPCTRAIN_INDEPENDENT
      for (int64_t i = 0; i < count; ++i) y[i] = Formula{}({x[i], other[i], constant}, dy[i]);
    });
  }

  Elementwise step_;
  Precision precision_;
  int64_t micro_batch_;
  void (*apply_)(const float*, const float*, const float*, float, int64_t, float*) = nullptr;
};

}  // namespace

OperatorPointer operator_for(const Elementwise& step, const OperatorOptions& options) {
  return std::make_unique<ElementwiseOperator>(step, options);
}

}  // namespace hpctrain::models::cpu
