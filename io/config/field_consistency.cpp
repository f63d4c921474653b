#include <fmt/core.h>

#include "io/config/consistency.hpp"

namespace hpctrain::config {
namespace {

void refuse_if(bool wrong, const RawConfig& raw_config, const std::string& name, const std::string& problem,
               const char* advice = "Take one of them out.") {
  if (wrong) raw_config.entry(name).refuse(problem, advice);
}

void check_scaling(const DataSettings& data, const LossOptions& loss, const std::string& prefix,
                   const RawConfig& raw_config) {
  const bool by_samples = data.normalize == Normalize::samples;
  refuse_if(by_samples && !is_neutral(data.transform.mean, 0), raw_config, prefix + "mean",
            "does not go with normalize = samples");
  refuse_if(by_samples && !is_neutral(data.transform.std, 1), raw_config, prefix + "std",
            "does not go with normalize = samples");
  constexpr const char* for_values = "Take it out, or use a loss on values, such as train.loss = mse.";
  refuse_if(loss.takes_logits() && !is_neutral(data.target_mean, 0), raw_config, prefix + "target_mean",
            "is not for labels", for_values);
  refuse_if(loss.takes_logits() && !is_neutral(data.target_std, 1), raw_config, prefix + "target_std",
            "is not for labels", for_values);
  refuse_if(data.weight && loss.has(LossKind::dice), raw_config, "data.weight", "does not go with the dice loss",
            "Use cross_entropy, or leave positions out with train.ignore_index.");
}

void check_section(const std::string& name, const Settings& settings, const RawConfig& raw_config) {
  const DataSection& section = settings.data.sections.at(name);
  const std::string prefix = "data." + name + ".";
  if (section.input.has_value() == section.target.has_value()) {
    refuse_at(raw_config.origin_of_section(name), fmt::format("[data.{}] needs either an input or a target", name),
              "Give each further input, and each further target, a section of its own.");
  }
  const std::string key = prefix + (section.input ? "input" : "target");
  refuse_if(settings.model.is_built_in(), raw_config, key, "needs a model from [layers] or model.file",
            "`hpctrain model` prints a built-in model as [layers], to which you can add.");
  refuse_if(settings.data.has_patches(), raw_config, key, "does not go with data.patch");
  check_scaling(settings_of_section(settings.data, name), loss_of_section(section, settings.train.loss), prefix,
                raw_config);
}

void check_forecast(const Settings& settings, const RawConfig& raw_config) {
  const DataSettings& data = settings.data;
  const Forecast& forecast = data.forecast;
  for (const auto& [wanted, name] :
       {std::pair(forecast.rollout > 1, "train.rollout"), std::pair(forecast.is_residual, "model.residual")}) {
    refuse_if(wanted && forecast.lead == 0, raw_config, name, "needs a target that lies ahead", "Set data.lead.");
    refuse_if(wanted && settings.train.loss.takes_logits(), raw_config, name, "needs a loss on values",
              "Set train.loss, as to mse.");
    refuse_if(wanted && data.normalize == Normalize::samples, raw_config, name,
              "does not go with data.normalize = samples", "Normalise by channels instead.");
  }
  refuse_if(forecast.rollout > 1 && data.has_patches(), raw_config, "train.rollout", "does not go with data.patch");
  const bool has_fields = data.weight || !data.sections.empty() || forecast.rollout > 1 || forecast.is_residual;
  const bool shifts = data.augment.shift > 0 && !data.has_patches();
  refuse_if(has_fields && (shifts || data.distortions.resamples()), raw_config, "data.augment",
            "cannot shift, rotate or zoom with data.weight, [data.NAME], train.rollout or model.residual",
            "Keep to flip, rot90, gain and noise.");
}

}  // namespace

void check_fields(const Settings& settings, const RawConfig& raw_config) {
  const LossOptions& loss = settings.train.loss;
  check_scaling(settings.data, loss, "data.", raw_config);
  for (const auto& [name, section] : settings.data.sections) check_section(name, settings, raw_config);
  check_forecast(settings, raw_config);
  refuse_if(!loss.pos_weight.empty() && loss.kind != LossKind::bce, raw_config, "train.pos_weight",
            "is only for train.loss = bce", "Take it out. For cross_entropy there is train.class_weights.");
}

}  // namespace hpctrain::config
