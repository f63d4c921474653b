#include "models/backends/common/dropout.hpp"

#include <array>
#include <bit>
#include <cstring>

#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/ops/dropout.hpp"

namespace hpctrain::models::cpu {
namespace {

constexpr int64_t blocks_in_run = 256;
constexpr int64_t elements_in_run = blocks_in_run * DropoutMask::block;

/// Fills `drawn` with random bits for at least `count` elements from `first`, which starts a block.
void draw_run(const DropoutMask mask, const SampleKey key, int64_t first, int64_t count, uint16_t* drawn) {
  static_assert(std::endian::native == std::endian::little, "DropoutMask::bits_for takes a word's low half first");
  vectorised([=] {
    const int64_t blocks = ceil_div(count, DropoutMask::block);
    for (int64_t block = 0; block < blocks; ++block) {
      const PhiloxWords bits = mask.draw(key, first / DropoutMask::block + block);
      for (int i = 0; i < 4; ++i) std::memcpy(drawn + block * DropoutMask::block + 2 * i, &bits.words[i], 4);
    }
  });
}

template <typename T>
class DropoutOperator final : public Operator {
 public:
  explicit DropoutOperator(const Dropout& step) : step_(step), mask_(step) {}

  void run(const Pass& pass, const Addresses& buffers, std::byte* /*workspace*/) override {
    const T* x = buffers.of<const T>(step_.x);
    const auto* keys = buffers.of<const SampleKey>(step_.keys);
    T* y = buffers.of<T>(step_.y);
    const int64_t elements = step_.elements;
    const int64_t runs = ceil_div(elements, elements_in_run);
    for_each_block(pass.samples * runs, items_in_task(ceil_div(elements, runs)), [&](int64_t begin, int64_t end) {
      const DropoutMask mask = mask_;
      alignas(64) std::array<uint16_t, elements_in_run> drawn;
      for (int64_t run = begin; run < end; ++run) {
        const int64_t sample = run / runs, first = run % runs * elements_in_run;
        const int64_t count = std::min(elements_in_run, elements - first), start = sample * elements + first;
        draw_run(mask, keys[sample], first, count, drawn.data());
        HPCTRAIN_INDEPENDENT
        for (int64_t i = 0; i < count; ++i) y[start + i] = T(mask.apply(static_cast<float>(x[start + i]), drawn[i]));
      }
    });
  }

 private:
  Dropout step_;
  DropoutMask mask_;
};

}  // namespace

OperatorPointer operator_for(const Dropout& step, const OperatorOptions& options) {
  return make_typed<DropoutOperator>(options.precision, step);
}

}  // namespace hpctrain::models::cpu
