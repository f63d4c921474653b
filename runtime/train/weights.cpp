#include "runtime/train/weights.hpp"

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/message.hpp"
#include "core/text.hpp"
#include "io/files/safetensors.hpp"
#include "models/graph/fine_tuning.hpp"
#include "models/zoo/zoo.hpp"

namespace hpctrain {

Weights read_weights(const std::filesystem::path& file, RankGroup& ranks) {
  Weights weights{file.string(), ranks.rank() == 0 ? read_safetensors(file) : std::vector<NamedTensor>()};
  size_t count = weights.tensors.size();
  MessageWriter writer;
  writer(weights.source, count);
  for (const NamedTensor& tensor : weights.tensors) writer(tensor.name, tensor.shape);

  const std::string bytes = ranks.broadcast(writer.bytes());
  MessageReader reader(bytes);
  reader(weights.source, count);
  weights.tensors.resize(count);
  for (NamedTensor& tensor : weights.tensors) reader(tensor.name, tensor.shape);
  return weights;
}

std::vector<NamedTensor> kept_shapes(const Weights& weights, const std::vector<std::string>& skipped) {
  std::vector<NamedTensor> shapes;
  for (const NamedTensor& tensor : weights.tensors) {
    if (!is_covered(tensor.name, skipped)) shapes.push_back({tensor.name, tensor.shape, {}});
  }
  return shapes;
}

std::vector<NamedTensor> starting_tensors(const std::vector<TensorSpec>& specs, const Settings& settings,
                                          Weights init) {
  const ModelSettings& model = settings.model;
  if (!model.init) return initial_tensors(specs, settings.train.seed);
  const std::vector<NamedTensor> kept = kept_shapes(init, model.init_skip);
  try {
    return pretrained_tensors(specs, std::move(init.tensors), init.source, model.init_skip, settings.train.seed);
  } catch (const Error& fault) {
    if (fault.code() != ExitCode::bad_data || !model.layers.empty()) throw;
    const std::optional<int64_t> head = outputs_in(kept, model.name);
    if (!head || head == model.outputs) throw;
    throw Error(fault.code(), fault.what(),
                fmt::format("{} To keep its head of {}, set model.outputs = {}.", fault.advice(),
                            counted(*head, "output"), *head));
  }
}

void load_everywhere(std::vector<float> state, Engine& engine, RankGroup& ranks) {
  char* bytes = reinterpret_cast<char*>(state.data());
  const size_t size = state.size() * sizeof(float);
  ranks.broadcast({bytes, size}).copy(bytes, size);
  engine.load(state);
}

}  // namespace hpctrain
