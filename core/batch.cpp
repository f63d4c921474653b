#include "core/batch.hpp"

#include <stdexcept>

#include "core/services.hpp"
#include "core/shape.hpp"

namespace hpctrain {

size_t BatchLayout::offset(std::string_view name, int64_t samples) const {
  size_t start = 0;
  for (const Field& one : fields) {
    if (one.name == name) return start;
    start += round_up(samples * one.sample_bytes, memory_alignment);
  }
  throw std::logic_error("the batch has no field '" + std::string(name) + "'");
}

size_t BatchLayout::bytes(int64_t samples) const {
  return offset(fields.back().name, samples) + samples * fields.back().sample_bytes;
}

BatchLayout supervised_batch(size_t input_bytes, size_t target_bytes) {
  return {{{field::input, input_bytes}, {field::target, target_bytes}, {field::keys, sizeof(SampleKey)}}};
}

}  // namespace hpctrain
