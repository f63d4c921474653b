#pragma once

#include <array>

#include "models/engine.hpp"
#include "models/frontends/layers/layers.hpp"
#include "models/frontends/zoo/zoo.hpp"
#include "models/weights/tensors.hpp"

namespace hpctrain {

/// One rank's share of a workload in workloads.py.
struct RankWorkload {
  const char* model;
  Shape input;
  ElementType type;
  int64_t outputs;
  LossKind loss;
  int64_t samples;
  BuiltInOptions options;
  OptimizerKind optimizer = OptimizerKind::sgd;

  models::Task task(Precision precision) const {
    InputFormat format{type, input, input.elements(), {input.extent.h * input.extent.w, input.extent.w, 1}, {}};
    for (int64_t channel = 0; channel < input.channels; ++channel)
      format.channel_offsets.push_back(channel * input.positions());
    return {models::build_graph(models::built_in_layers({model, input, outputs, options}), input),
            format,
            format,
            {.scale = 1, .mean = {0}, .std = {255}},
            {.kind = loss},
            {.kind = optimizer, .momentum = 0.9, .weight_decay = 5e-4},
            precision};
  }
};

/// The starting weights, left in PyTorch's order, as they are only noise.
inline void load_noise(models::Engine& engine) {
  const models::TensorLayout& layout = engine.plan().tensors;
  const std::vector<NamedTensor> tensors = models::initial_tensors(layout.specs(), 0);
  for (size_t index = 0; index < tensors.size(); ++index) engine.load(tensors[index].values, layout.offset(index));
}

inline constexpr std::array cpu_workloads{
    RankWorkload{"convnet", {1, {1, 28, 28}, 2}, ElementType::float32, 10, LossKind::cross_entropy, 64},
    RankWorkload{"resnet18", {3, {1, 32, 32}, 2}, ElementType::float32, 10, LossKind::cross_entropy, 32},
    RankWorkload{"cosmoflow", {4, {64, 64, 64}, 3}, ElementType::float32, 4, LossKind::mse, 2}};

inline constexpr std::array gpu_workloads{
    RankWorkload{"resnet50", {3, {1, 224, 224}, 2}, ElementType::uint8, 1000, LossKind::cross_entropy, 256},
    RankWorkload{"cosmoflow", {4, {128, 128, 128}, 3}, ElementType::int16, 4, LossKind::mse, 4},
    RankWorkload{"unet",
                 {1, {128, 128, 128}, 3},
                 ElementType::int16,
                 3,
                 LossKind::cross_entropy,
                 2,
                 {.norm = NormKind::instance}},
    RankWorkload{"vit",
                 {3, {1, 224, 224}, 2},
                 ElementType::uint8,
                 1000,
                 LossKind::cross_entropy,
                 256,
                 {.width = 768},
                 OptimizerKind::adamw}};

}  // namespace hpctrain
