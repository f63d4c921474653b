#include "models/backends/common/augmentation.hpp"
#include "models/backends/cpu/conv/gather.hpp"
#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/ops/load_input.hpp"

namespace hpctrain::models::cpu {
namespace {

class TargetMover final : public Operator {
 public:
  explicit TargetMover(const MoveTargets& step) : step_(step), augmenter_(step) {}

  void run(const Pass& pass, const Addresses& buffers, std::byte* /*workspace*/) override {
    auto* moved = buffers.of<uint32_t>(step_.moved);
    const auto* targets = buffers.of<const std::byte>(step_.targets);
    const auto* keys = buffers.of<const SampleKey>(step_.keys);
    const Shape& shape = step_.shape;
    const PositionRuns runs{shape.positions(), std::min(shape.positions(), items_in_task(shape.channels))};
    const int64_t block = items_in_task(runs.longest * shape.channels);
    for_each_block(pass.samples * runs.in_sample(), block, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const PositionRun run = runs[i];
        uint32_t* to = moved + run.sample * shape.elements() + run.first * shape.channels;
        if (step_.augmentation.moves.shift > 0) std::fill_n(to, run.count * shape.channels, step_.padding);
        gather_positions(augmenter_.view(keys[run.sample]), shape.extent, run, sizeof *to, sizeof *to * shape.channels,
                         targets + run.sample * shape.elements() * sizeof *to, reinterpret_cast<std::byte*>(to));
      }
    });
  }

 private:
  MoveTargets step_;
  Augmenter augmenter_;
};

}  // namespace

OperatorPointer operator_for(const MoveTargets& step, const OperatorOptions& /*options*/) {
  return std::make_unique<TargetMover>(step);
}

}  // namespace hpctrain::models::cpu
