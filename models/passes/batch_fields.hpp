#pragma once

#include <map>
#include <string>

#include "models/ops/load_input.hpp"
#include "models/plan/state_layout.hpp"
#include "models/plan/task.hpp"

namespace hpctrain::models::passes {

/// Adds to a graph the nodes that read the batch's fields, augmented alike, and the small regions of the state.
class BatchFields {
 public:
  BatchFields(Graph& built, const Task& given, const StateLayout& state)
      : graph(built),
        task(given),
        state_(state),
        augmentation_{built.training ? given.augment : AugmentOptions{}, given.seed} {}

  /// The first input, as activations.
  Value load_input();
  Value target(size_t head, int64_t step);
  /// A field of floats. It is none if the task has no such field. One that does not change with the step is the
  /// first's.
  Value floats(FieldRole role, const std::string& section = "", int64_t step = 0);
  /// It is none if the task has no such region.
  Value state(const std::string& name, const std::optional<Type>& type = {});

  Graph& graph;
  const Task& task;

 private:
  Value words(const std::string& name, const Shape& shape, Element element, uint32_t padding);

  const StateLayout& state_;
  Augmentation augmentation_;
  std::map<std::string, Value> loaded_;
};

}  // namespace hpctrain::models::passes
