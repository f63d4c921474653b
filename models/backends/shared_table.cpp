#include "models/backends/shared_table.hpp"

#include "models/backends/common/shared_norm.hpp"
#include "models/ops/registry.hpp"

namespace hpctrain::models {

SharedTable shared_table_of(const Step& step, const MicroBatchShare& share) {
  const auto* forward = std::get_if<NormActForward>(&step);
  if (forward && forward->spec.affine == Affine::batch_norm && computes_statistics(*forward))
    return {Element::float64, static_cast<size_t>(share.parts * SharedMoments::row_size(forward->spec.shape.channels))};
  const auto table_of = [&](const NormAct& spec, size_t norms) {
    const size_t each = spec.affine == Affine::batch_norm ? share.micro_batches * 2 * spec.shape.channels : 0;
    return SharedTable{Element::float32, norms * each};
  };
  if (const auto* backward = std::get_if<NormActBackward>(&step); backward && corrects_dx(*backward))
    return table_of(backward->spec, 1);
  if (const auto* backward = std::get_if<NormAddReluBackward>(&step))
    return table_of(backward->norms.front().spec, backward->norms.size());
  return {};
}

}  // namespace hpctrain::models
