#include "runtime/checkpoint/saved_tensors.hpp"

#include <algorithm>

#include "models/weights/tensor_order.hpp"

namespace hpctrain::checkpoint {

void SavedTensors::list(const models::TensorLayout& layout, std::span<const float> flat,
                        std::vector<NamedTensor>& tensors, std::span<const float> average) {
  // Tensors are known by their addresses, so their aliases must not move them.
  size_t names = 0;
  for (const models::TensorSpec& spec : layout.specs()) names += 1 + spec.aliases.size();
  tensors.reserve(names);
  tensors.resize(flat.empty() ? 0 : layout.specs().size());
  for (size_t index = 0; index < tensors.size(); ++index) {
    const models::TensorSpec& spec = layout.specs()[index];
    tensors[index] = {spec.name, spec.shape, {}};
    sources_.emplace(&tensors[index],
                     Source{spec, &(spec.is_trained() && !average.empty() ? average : flat)[layout.offset(index)]});
  }
  size_t largest = 0;
  for (const auto& [tensor, source] : sources_) largest = std::max<size_t>(largest, source.spec.size());
  reordered_.resize(largest);
}

void SavedTensors::list_aliases(const models::TensorLayout& layout, std::vector<NamedTensor>& tensors) {
  for (size_t index = 0; index < layout.specs().size(); ++index) {
    for (const std::string& alias : layout.specs()[index].aliases) {
      tensors.push_back({alias, tensors[index].shape, {}});
      sources_.emplace(&tensors.back(), sources_.at(&tensors[index]));
    }
  }
}

files::TensorValues SavedTensors::values() {
  return [this](const NamedTensor& tensor) {
    const Source& source = sources_.at(&tensor);
    models::to_pytorch_order(source.spec, source.values, reordered_.data());
    return std::span<const float>(reordered_).first(source.spec.size());
  };
}

}  // namespace hpctrain::checkpoint
