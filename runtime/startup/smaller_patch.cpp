#include "runtime/startup/smaller_patch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "io/data/normalise.hpp"
#include "runtime/startup/task_builder.hpp"

namespace hpctrain::startup {
namespace {

/// The sizes are 2^k and 3 * 2^k, which a model's strides are likely to divide.
int64_t round_size_below(int64_t size) {
  const auto power = static_cast<int64_t>(std::bit_floor<uint64_t>(size - 1));
  return power + power / 2 < size ? power + power / 2 : power;
}

/// Nothing if the model does not take that size, or then has no output for each position.
std::optional<models::Task> task_for_patch(models::Task task, config::ModelSettings model,
                                           const std::vector<int64_t>& sizes) try {
  Shape shape = task.training_input.shape;
  shape.extent = extent_of(sizes);
  task.graph = build_model(model, shape, {});
  task.training_input = task.inference_input = data::normalised_format(shape);
  task.infers_tiles = true;
  for (ExtraField& field : task.fields) field.shape.extent = shape.extent;
  models::check_task(task);
  return task;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

Error with_patch_that_fits(const Error& shortage, const models::Task& task, const config::ModelSettings& model,
                           const std::function<bool(const models::Task&)>& fits) {
  constexpr int64_t smallest_side = 8;
  const bool trains = task.use == models::Use::training;
  const Shape& input = task.training_input.shape;
  std::vector<int64_t> sizes = spatial_sizes(input.extent, input.rank);
  while (input.rank > 0 && task.steps == 1 && task.heads.empty() && task.graph.output_shape().extent == input.extent &&
         std::ranges::max(sizes) > smallest_side) {
    const int64_t largest = std::ranges::max(sizes);
    std::ranges::replace(sizes, largest, round_size_below(largest));
    const std::optional<models::Task> smaller = task_for_patch(task, model, sizes);
    if (!smaller || !fits(*smaller)) continue;
    return {shortage.code(), shortage.what(),
            fmt::format("{} Or {} data.patch{}{}, which fits.", shortage.advice(), trains ? "set" : "add --set",
                        trains ? " = " : "=", size_text(sizes))};
  }
  return shortage;
}

}  // namespace hpctrain::startup
