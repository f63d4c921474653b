#include "models/cuda/kernels/loss.hpp"

#include "models/cuda/operators.hpp"

namespace hpctrain::cuda {

std::unique_ptr<Operator> operator_for(const Loss& step, const OperatorContext& context) {
  const size_t bytes = flat_partials_bytes(context.queue);
  return as_operator(bytes, [step, context](const Pass& pass, const Addresses& at, void* scratch) {
    take_loss(context.queue, context.options.precision, step, pass.samples,
              {at.of<void>(step.output), pass.targets, at.of<void>(step.doutput), at.of<Tally>(step.tally),
               static_cast<Sums*>(scratch)});
  });
}

}  // namespace hpctrain::cuda
