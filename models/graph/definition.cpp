#include "models/graph/definition.hpp"

#include <fmt/core.h>

namespace hpctrain::models {

void refuse_huge(const LayerWords& words, double elements, const char* what) {
  // Far beyond any memory, and low enough that sizes in bytes of whole batches cannot overflow.
  constexpr double most_elements = 0x1p36;
  if (elements <= most_elements) return;
  throw words.fault(fmt::format("would have {:.3g} {}", elements, what), "Check its sizes, or pool its input first.");
}

const Shape& only_input(const LayerWords& words, const Shapes& inputs) {
  if (inputs.size() == 1) return inputs.front();
  throw words.fault(fmt::format("is a {}, which reads one layer and not {}", words.kind(), inputs.size()),
                    "Join them first, with add or concat.");
}

const Shape& spatial_input(const LayerWords& words, const Shapes& inputs) {
  const Shape& input = only_input(words, inputs);
  if (input.rank > 0) return input;
  throw words.fault(fmt::format("is a {}, but its input is a plain vector of {} values", words.kind(), input.channels),
                    "Put it before any linear layer. If the data does have spatial axes, set data.input_axes.");
}

}  // namespace hpctrain::models
