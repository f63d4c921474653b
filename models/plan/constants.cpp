#include "models/plan/constants.hpp"

#include <algorithm>
#include <bit>

namespace hpctrain::models {
namespace {

template <typename Real>
Constant floats_named(std::string name, const std::vector<Real>& values) {
  Constant constant{std::move(name)};
  for (const Real value : values) constant.words.push_back(std::bit_cast<int32_t>(static_cast<float>(value)));
  return constant;
}

/// The inverse of Feedback::sources.
std::vector<int32_t> uses_of_channels(const Task& task) {
  const std::vector<int32_t>& sources = task.feedback.sources;
  const ExtraField* forcing = task.find_field(FieldRole::forcing, "", 1);
  std::vector<int32_t> uses(
      sources.size() + task.graph.output_shape().channels + (forcing ? forcing->shape.channels : 0), -1);
  for (int32_t channel = 0; channel < std::ssize(sources); ++channel) uses.at(sources[channel]) = channel;
  return uses;
}

}  // namespace

std::vector<Constant> constants_of(const Task& task) {
  const Feedback& feedback = task.feedback;
  std::vector<Constant> constants{floats_named("feedback.fill", feedback.fill)};
  for (const auto& constant : task.graph.constants) constants.push_back(*constant);
  if (task.use != Use::prediction) {
    std::vector<double> weights = task.loss.channel_weights();
    if (weights.size() == 1) weights.resize(task.graph.output_shape().channels, double{weights.front()});
    constants.push_back(floats_named("class_weights", weights));
  }
  if (task.steps == 1) return constants;
  constants.insert(constants.end(), {{"feedback.sources", feedback.sources},
                                     {"feedback.uses", uses_of_channels(task)},
                                     floats_named("feedback.factor", feedback.factor),
                                     floats_named("feedback.offset", feedback.offset),
                                     floats_named("feedback.late_factor", feedback.late_factor),
                                     floats_named("feedback.late_offset", feedback.late_offset)});
  return constants;
}

}  // namespace hpctrain::models
