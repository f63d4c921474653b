#include "io/config/consistency.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "io/config/keys.hpp"
#include "io/config/syntax/spelling.hpp"
#include "io/config/values/values.hpp"

namespace hpctrain::config {
namespace {

/// Where one number may stand for all channels, `0,5` is ambiguous: it may be the list 0 and 5, or the number 0.5.
void refuse_ambiguous_comma(const Entry& entry) {
  if (words_of(entry).size() != 2) return;
  const std::string text(unquoted(entry.value).value_or(entry.value));
  const size_t comma = text.find(',');
  const auto is_digits = [](std::string_view part) {
    return !part.empty() && part.find_first_not_of("0123456789") == std::string_view::npos;
  };
  if (comma == std::string::npos || !parse_integer(text.substr(0, comma)) || !is_digits(text.substr(comma + 1))) return;
  entry.refuse("may be two numbers, or one with a decimal comma",
               fmt::format("Write `{0}, {1}` for two channels, or `{0}.{1}` for one value.", text.substr(0, comma),
                           text.substr(comma + 1)));
}

void check_data(const DataSettings& data, const RawConfig& raw_config) {
  const auto check_count = [&](const char* name, size_t count, const char* other, size_t channels) {
    if (count == 1 || count == channels) return;
    raw_config.entry(name).refuse(
        fmt::format("has {} values, but {} has {}", count, other, channels),
        "Give one value, or one for each kept channel. Write decimals with a point, as in 0.5.");
  };
  const InputTransform& transform = data.transform;
  if (!data.channels.empty()) {
    check_count("data.mean", transform.mean.size(), "data.channels", data.channels.size());
    check_count("data.std", transform.std.size(), "data.channels", data.channels.size());
  }
  if (transform.mean.size() > 1) check_count("data.std", transform.std.size(), "data.mean", transform.mean.size());

  for (const char* name : {"data.fill", "data.mean", "data.std", "data.target_mean", "data.target_std"})
    refuse_ambiguous_comma(raw_config.entry(name));
  const auto has_samples = [](const std::string& axes) { return axes.find('N') != std::string::npos; };
  // A selection is repeated along the axes that it lacks.
  const bool is_plain =
      !data.forecast.has_windows() &&
      (data.input + data.target + data.input_axes.value_or("")).find_first_of(",[*@") == std::string::npos &&
      data.input_axes.value_or("").find('T') == std::string::npos;
  if (is_plain && data.input_axes && data.target_axes &&
      has_samples(*data.input_axes) != has_samples(*data.target_axes)) {
    raw_config.entry("data.target_axes")
        .refuse(fmt::format("does not go with data.input_axes = {}", *data.input_axes),
                "Put N in both, or in neither.");
  }
}

void check_targets_and_validation(const Settings& settings, const RawConfig& raw_config) {
  const DataSettings& data = settings.data;
  if (data.validation_fraction && !data.validation.empty()) {
    raw_config.entry("data.validation_fraction").refuse("does not go with data.validation", "Take one of them out.");
  }
}

void check_classes(const Settings& settings, const RawConfig& raw_config) {
  if (!settings.data.classes || settings.data.classes->empty()) return;
  const std::vector<int64_t>& labels = *settings.data.classes;
  const LossOptions& loss = settings.train.loss;
  const Entry& entry = raw_config.entry("data.classes");
  if (loss.target_kind() == TargetKind::values && (loss.kind != LossKind::bce || labels.size() != 2))
    entry.refuse("is not for this train.loss", "It is for cross_entropy and dice, and with two labels for bce.");
  if (labels.size() == 1) entry.refuse("names a single class", "List two or more labels, with commas between them.");
  if (std::set(labels.begin(), labels.end()).size() < labels.size())
    entry.refuse("names a label twice", "List each stored label once.");
  if (loss.ignore_index && std::ranges::count(labels, *loss.ignore_index) > 0)
    entry.refuse("names the label that train.ignore_index leaves out", "Take it out of one of the two.");
}

void check_patches(const Settings& settings, const RawConfig& raw_config) {
  if (!settings.data.has_patches()) return;
  if (settings.data.patch.foreground > 0 && !settings.train.loss.takes_logits()) {
    raw_config.entry("data.foreground")
        .refuse("needs targets with classes", "It is for cross_entropy, dice and bce. Take it out.");
  }
  if (settings.model.is_per_sample()) {
    raw_config.entry("data.patch")
        .refuse(fmt::format("needs an output for each position, and {} gives one for each sample", settings.model.name),
                "Take it out, or use a model such as unet.");
  }
}

void check_model(const ModelSettings& model, const RawConfig& raw_config) {
  const Entry& name = raw_config.entry("model.name");
  if (model.file && (model.name != "custom" || !model.layers.empty())) {
    raw_config.entry("model.file")
        .refuse(fmt::format("gives the model, but so does {}",
                            model.layers.empty() ? "model.name = " + model.name : "[layers]"),
                "Keep one of the two.");
  }
  if (model.graph && !model.file) {
    raw_config.entry("model.graph")
        .refuse("is that of an exported model, but model.file names none",
                "Set model.file to the model's .pt2 archive.");
  }
  if (model.name == "custom" && model.is_built_in()) {
    refuse_at(name.origin, "there is no model: model.name is custom, and [layers] is missing or empty",
              "Under [model], name a built-in one, as in `name = convnet`, or an exported one, as in `file = "
              "model.pt2`. Or list your own under [layers].");
  }
  if (model.name != "custom" && !model.layers.empty()) {
    name.refuse(fmt::format("is a built-in model, but {} defines a layer", model.layers.front().origin),
                "Take out [layers], or set model.name to custom.");
  }
}

void check_model_options(const ModelSettings& model, const RawConfig& raw_config) {
  const auto refuse_if = [&](bool wrong, const char* name, const char* takers) {
    if (!wrong) return;
    raw_config.entry(name).refuse(fmt::format("is not an option of model.name = {}", model.name),
                                  fmt::format("Take it out. It is for {}.", takers));
  };
  const BuiltInOptions& options = model.options;
  const bool resnet = model.name.starts_with("resnet");
  const bool unet = model.name == "unet";
  const bool cosmoflow = model.name == "cosmoflow";
  const bool vit = model.name == "vit";
  refuse_if(options.width && !resnet && !vit && !unet && !cosmoflow, "model.width",
            "the ResNets, vit, unet and cosmoflow");
  refuse_if(options.depth && !vit && !unet && !cosmoflow, "model.depth", "vit, unet and cosmoflow");
  refuse_if(options.heads && !vit, "model.heads", "vit");
  refuse_if(options.patch && !vit, "model.patch", "vit");
  refuse_if(options.per_position && !vit, "model.per_position", "vit");
  refuse_if(options.norm && !unet, "model.norm", "unet");
  refuse_if(options.stem && !resnet, "model.stem", "the ResNets");
  if (cosmoflow && options.depth == 0) {
    raw_config.entry("model.depth").refuse("leaves cosmoflow no convolution", "Write 1 or more.");
  }
  if (!model.init_skip.empty() && !model.init && !model.file) {
    raw_config.entry("model.init_skip").refuse("needs starting weights", "Set model.init, or take init_skip out.");
  }
}

void check_loss(const LossOptions& loss, const ModelSettings& model, const RawConfig& raw_config) {
  const auto refuse_if_idle = [&](bool given, const char* name) {
    if (!given || loss.has(LossKind::cross_entropy)) return;
    raw_config.entry(name).refuse("is only for train.loss = cross_entropy",
                                  "Take it out, or use that loss, alone or in a sum.");
  };
  const std::vector<double>& weights = loss.class_weights;
  refuse_if_idle(loss.label_smoothing != 0, "train.label_smoothing");
  refuse_if_idle(!weights.empty(), "train.class_weights");
  if (loss.ignore_index && loss.target_kind() != TargetKind::labels) {
    raw_config.entry("train.ignore_index")
        .refuse("is only for train.loss = cross_entropy or dice", "Take it out, or use one of those.");
  }
  if (weights.empty()) return;
  const Entry& entry = raw_config.entry("train.class_weights");
  if (std::ranges::max(weights) == 0) entry.refuse("leaves nothing to learn", "Give some class a weight above 0.");
  if (model.is_built_in() && model.outputs && *model.outputs != std::ssize(weights)) {
    entry.refuse(fmt::format("has {}, but model.outputs is {}", counted(std::ssize(weights), "value"), *model.outputs),
                 "Give one weight for each class.");
  }
}

void check_optimizer(const OptimizerOptions& optimizer, const RawConfig& raw_config) {
  if (optimizer.kind == OptimizerKind::sgd && optimizer.nesterov && optimizer.momentum == 0) {
    raw_config.entry("optimizer.nesterov")
        .refuse("needs momentum", "Set optimizer.momentum above 0, or take nesterov out.");
  }
}

void check_metric(const std::string& metric, const char* name, const Settings& settings, const RawConfig& raw_config) {
  const LossOptions& loss = settings.train.loss;
  if (metric == "loss" || metric == loss.score_name() || (metric == "rmse" && !loss.takes_logits())) return;
  if ((metric == "auroc" || metric == "auprc") && loss.takes_logits()) return;
  const Entry& entry = raw_config.entry(name);
  const std::string advice = fmt::format("Write loss or {}.", loss.score_name());
  if (!is_overlap_metric(metric) || loss.target_kind() != TargetKind::labels) {
    entry.refuse("is not reported with this train.loss", advice);
  }
  // The output of [layers] is not known yet.
  if (settings.model.is_per_sample()) {
    entry.refuse(fmt::format("needs a class for each position, and {} gives one for each sample", settings.model.name),
                 advice);
  }
}

void check_early_stopping(const Settings& settings, const RawConfig& raw_config) {
  if (settings.train.patience && !settings.data.has_validation()) {
    raw_config.entry("train.patience").refuse("needs validation data", "Set data.validation, or take patience out.");
  }
  check_metric(settings.train.best_metric, "train.best_metric", settings, raw_config);
}

void check_ranking(const Settings& settings, const RawConfig& raw_config) {
  if (raw_config.swept().empty()) return;
  if (!settings.data.has_validation()) {
    refuse_at(raw_config.swept().front().line.origin,
              "a sweep ranks its trials by validation, but there is no validation data",
              "Set data.validation, or hold out a part of the training data, as in data.validation_fraction = 0.1.");
  }
  check_metric(settings.search.metric, "sweep.metric", settings, raw_config);
}

}  // namespace

void check_consistency(const Settings& settings, const RawConfig& raw_config) {
  check_data(settings.data, raw_config);
  check_targets_and_validation(settings, raw_config);
  check_fields(settings, raw_config);
  check_classes(settings, raw_config);
  check_model(settings.model, raw_config);
  check_model_options(settings.model, raw_config);
  check_patches(settings, raw_config);
  check_loss(settings.train.loss, settings.model, raw_config);
  check_optimizer(settings.optimizer, raw_config);
  check_early_stopping(settings, raw_config);
  check_ranking(settings, raw_config);
}

std::vector<IdleKey> idle_keys(const Settings& settings, const RawConfig& raw_config) {
  std::vector<IdleKey> keys;
  const auto add_if = [&](bool idle, const char* name, const char* needs) {
    if (!idle) return;
    const Entry& entry = raw_config.entry(name);
    keys.push_back({name, fmt::format("{}: {} = {} has no effect", entry.origin, name, excerpt(entry.value)),
                    fmt::format("It needs {}.", needs)});
  };
  const bool sgd = settings.optimizer.kind == OptimizerKind::sgd;
  const bool stepped = settings.schedule.kind == ScheduleKind::step;
  const bool has_milestones = !settings.schedule.milestones.empty();
  const DataSettings& data = settings.data;
  const bool no_files = data.validation.empty();
  add_if(no_files && !data.validation_targets.empty(), "data.validation_targets", "data.validation");
  add_if(no_files && data.validation_input, "data.validation_input", "data.validation");
  add_if(no_files && data.validation_target, "data.validation_target", "data.validation");
  add_if(!data.validation_fraction && data.validation_split == ValidationSplit::tail, "data.validation_split",
         "data.validation_fraction");
  add_if(data.has_patches() && data.shuffle == Shuffle::blocks, "data.shuffle", "whole samples, without data.patch");
  add_if(data.window && (data.shuffle == Shuffle::full || data.shuffle == Shuffle::none), "data.window",
         "data.shuffle = blocks");
  add_if(!data.has_patches() && data.patch.per_sample, "data.patches", "data.patch");
  add_if(!data.has_patches() && data.patch.foreground > 0, "data.foreground", "data.patch");
  add_if(!data.has_patches() && data.patch.overlap != parse_finite(find_key("data.overlap")->fallback), "data.overlap",
         "data.patch");
  add_if(!data.weight && data.weight_axes, "data.weight_axes", "data.weight");
  add_if(!settings.model.no_decay.empty() && settings.optimizer.weight_decay == 0, "optimizer.no_decay",
         "optimizer.weight_decay");
  add_if(!sgd && settings.optimizer.momentum != 0, "optimizer.momentum", "optimizer.name = sgd");
  add_if(!sgd && settings.optimizer.nesterov, "optimizer.nesterov", "optimizer.name = sgd");
  add_if(!stepped && has_milestones, "optimizer.milestones", "optimizer.schedule = step");
  add_if(stepped && !has_milestones, "optimizer.schedule", "optimizer.milestones");
  add_if(settings.model.name == "custom" && settings.model.outputs, "model.outputs", "a built-in model");
  add_if(!settings.search.halving && settings.search.min_epochs > 1, "sweep.min_epochs", "sweep.halving");
  return keys;
}

}  // namespace hpctrain::config
