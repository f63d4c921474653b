#include "models/backends/shared_table.hpp"

#include "models/backends/common/shared_norm.hpp"
#include "models/ops/registry.hpp"

namespace hpctrain::models {

SharedTable shared_table_of(const Step& step, const MicroBatchShare& share) {
  const auto* forward = std::get_if<NormActForward>(&step);
  if (forward && forward->spec.affine == Affine::batch_norm && computes_statistics(*forward))
    return {Element::float64, static_cast<size_t>(share.parts * SharedMoments::row_size(forward->spec.shape.channels))};
  const auto* backward = std::get_if<NormActBackward>(&step);
  if (backward && backward->spec.affine == Affine::batch_norm && corrects_dx(*backward))
    return {Element::float32, static_cast<size_t>(share.micro_batches * 2 * backward->spec.shape.channels)};
  return {};
}

}  // namespace hpctrain::models
