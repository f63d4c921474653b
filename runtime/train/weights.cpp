#include "runtime/train/weights.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "core/message.hpp"
#include "core/text.hpp"
#include "io/files/safetensors.hpp"
#include "models/graph/fine_tuning.hpp"
#include "models/graph/tensor_order.hpp"
#include "models/zoo/zoo.hpp"
#include "runtime/train/run_faults.hpp"

namespace hpctrain {
namespace {

void broadcast_in_place(std::span<float> values, RankGroup& ranks) {
  constexpr size_t largest_message = size_t{1} << 20;
  const std::span bytes(reinterpret_cast<char*>(values.data()), values.size_bytes());
  for (size_t done = 0; ranks.size() > 1 && done < bytes.size(); done += largest_message) {
    const size_t size = std::min(largest_message, bytes.size() - done);
    ranks.broadcast({&bytes[done], size}).copy(&bytes[done], size);
  }
}

}  // namespace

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
    if (fault.code() != ExitCode::bad_data) throw;
    const std::optional<int64_t> head = model.layers.empty() ? outputs_in(kept, model.name) : std::nullopt;
    if (!head || head == model.outputs) throw Unfit(fault);
    throw Unfit({fault.code(), fault.what(),
                 fmt::format("{} To keep its head of {}, set model.outputs = {}.", fault.advice(),
                             counted(*head, "output"), *head)});
  }
}

void load_everywhere(const std::vector<NamedTensor>& tensors, const TensorLayout& layout, const Region& region,
                     Engine& engine, RankGroup& ranks) {
  constexpr size_t least_piece = size_t{1} << 19;
  std::map<size_t, size_t> by_offset;
  for (size_t index = 0; index < layout.specs().size(); ++index) by_offset[layout.offset(index)] = index;

  const size_t region_start = (region.offset - engine.plan().state.saved.offset) / sizeof(float);
  std::vector<float> piece;
  size_t start = 0;
  for (const auto& [offset, index] : by_offset) {
    const TensorSpec& spec = layout.specs()[index];
    piece.resize(offset - start + spec.size());
    if (ranks.rank() == 0) to_channels_last(spec, tensors[index].values.data(), &piece[offset - start]);
    if (piece.size() < least_piece && offset != by_offset.rbegin()->first) continue;
    broadcast_in_place(piece, ranks);
    engine.load(piece, region_start + start);
    start += piece.size();
    piece.clear();
  }
}

}  // namespace hpctrain
