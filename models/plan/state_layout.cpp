#include "models/plan/state_layout.hpp"

#include "core/services.hpp"
#include "models/formulas/update.hpp"

namespace hpctrain {

StateLayout::StateLayout(const TensorLayout& tensors, int64_t input_channel_count, Precision precision,
                         const OptimizerOptions& optimizer) {
  const auto take = [this](size_t size) {
    const Region region{bytes, size};
    bytes += round_up(size, memory_alignment);
    return region;
  };
  const size_t trained = tensors.trained_size() * sizeof(float);
  const size_t running = tensors.running_size() * sizeof(float);
  const UpdateRule rule = update_rule(optimizer);

  model = take(trained + running);
  if (rule != UpdateRule::plain_sgd) first_moments = take(trained);
  if (rule == UpdateRule::adam) second_moments = take(trained);
  saved = {model.offset, bytes - model.offset};
  if (precision == Precision::bf16) rounded_weights = take(tensors.trained_size() * sizeof(BFloat16));
  sums = take(trained + 2 * running);
  running_momenta = take(running);
  training_channels = take(input_channel_count * sizeof(InputChannel));
  inference_channels = take(training_channels.bytes);
  tally = take(sizeof(Tally));
  rates = take(sizeof(Rates));
  verdict = take(sizeof(Verdict));
}

}  // namespace hpctrain
