#include "io/config/settings.hpp"

namespace hpctrain::config {

DataSettings settings_of_section(DataSettings data, const std::string& name) {
  const DataSection section = data.sections.at(name);
  data.sections.clear();
  data.input = section.input.value_or("");
  data.target = section.target.value_or("");
  data.validation_input = data.validation_target = std::nullopt;
  data.input_axes = section.input_axes;
  data.target_axes = section.target_axes;
  data.channels = section.channels;
  data.fill = section.fill;
  data.classes = section.classes;
  data.transform = section.transform;
  data.target_mean = section.target_mean;
  data.target_std = section.target_std;
  data.normalize = section.normalize.value_or(data.normalize == Normalize::channels ? data.normalize : Normalize::none);
  return data;
}

bool is_unscaled(const DataSettings& data, const std::string& name) {
  const DataSettings own = settings_of_section(data, name);
  const InputTransform& transform = own.transform;
  return own.normalize == Normalize::none && transform.scale == 1 && transform.function == InputFunction::none &&
         is_neutral(transform.mean, 0) && is_neutral(transform.std, 1) && is_neutral(own.target_mean, 0) &&
         is_neutral(own.target_std, 1);
}

LossOptions loss_of_section(const DataSection& section, const LossOptions& main) {
  LossOptions loss;
  std::tie(loss.kind, loss.sum) = section.loss.value_or(LossSum(main.kind, main.sum));
  return loss;
}

}  // namespace hpctrain::config
