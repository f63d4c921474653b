#include "io/config/trained.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/config/consistency.hpp"
#include "io/config/differences.hpp"
#include "io/config/keys.hpp"
#include "io/config/reading.hpp"
#include "io/config/sweep/trials.hpp"

namespace hpctrain::config {
namespace {

using Source = RawConfig::Source;

/// When `evaluate` and `predict` must use the value that the weights recorded.
enum class Binding {
  none,
  model,      ///< always, unless --set chooses another model
  data,       ///< always
  scores,     ///< where the model is scored
  dataset,    ///< never, but it is the default of the run's own configuration
  selection,  ///< never, but it is the default of any configuration
  precision,  ///< never, but `auto` does not round more than training did
  split,      ///< by default; the held-out samples themselves are compared too
};

Binding binding_of(const Key& key) {
  using enum Binding;
  static const std::map<std::string, Binding> bindings{{"data.validation_fraction", split},
                                                       {"data.validation_split", split},
                                                       {"data.input", dataset},
                                                       {"data.target", dataset},
                                                       {"data.validation_input", dataset},
                                                       {"data.validation_target", dataset},
                                                       {"data.weight", dataset},
                                                       {"data.lead", data},
                                                       {"data.history", data},
                                                       {"data.missing", data},
                                                       {"data.normalize", data},
                                                       {"model.residual", data},
                                                       {"train.rollout", scores},
                                                       {"train.pos_weight", scores},
                                                       {"data.channels", data},
                                                       {"data.fill", data},
                                                       {"data.conventions", data},
                                                       {"data.classes", data},
                                                       {"data.patch", data},
                                                       {"data.overlap", data},
                                                       {"data.scale", data},
                                                       {"data.transform", data},
                                                       {"data.mean", data},
                                                       {"data.std", data},
                                                       {"data.target_mean", data},
                                                       {"data.target_std", data},
                                                       {"model.name", model},
                                                       {"model.outputs", model},
                                                       {"model.width", model},
                                                       {"model.depth", model},
                                                       {"model.norm", model},
                                                       {"model.stem", model},
                                                       {"model.heads", model},
                                                       {"model.patch", model},
                                                       {"model.per_position", model},
                                                       {"model.graph", model},
                                                       {"train.precision", precision},
                                                       {"train.loss", scores},
                                                       {"train.class_weights", scores},
                                                       {"train.ignore_index", scores},
                                                       {"train.label_smoothing", scores}};
  if (section_of(key.full_name())) {
    if (key.name.ends_with("_axes")) return none;
    return key.name == "input" || key.name == "target" ? selection : data;
  }
  const auto found = bindings.find(key.full_name());
  return found == bindings.end() ? none : found->second;
}

std::map<std::string, size_t> places_by_name(const std::vector<LayerLine>& layers) {
  std::map<std::string, size_t> places;
  for (size_t place = 0; place < layers.size(); ++place) places.emplace(layers[place].name, place);
  return places;
}

/// Takes over the settings that the weights recorded, and collects those that the configuration contradicts.
class Adoption {
 public:
  Adoption(Settings& settings, RawConfig& raw_config, const TrainedSettings& trained, bool scored)
      : settings_(settings), raw_config_(raw_config), trained_(trained), scored_(scored) {
    const auto names_another = [this](const Key& key) {
      const Source source = raw_config_.source_of(key.full_name());
      return binding_of(key) == Binding::dataset && (source == Source::file || source == Source::override) &&
             key.print(settings_) != key.print(trained_.settings);
    };
    reads_as_trained_ = trained.own_run && std::ranges::none_of(all_keys(), names_another);
  }

  void run() {
    const ModelSettings& model = trained_.settings.model;
    const bool other_model =
        (raw_config_.source_of("model.name") == Source::override && settings_.model.name != model.name) ||
        (raw_config_.source_of("model.file") == Source::override && settings_.model.file);
    const bool states_layers = std::ranges::any_of(settings_.model.layers, [this](const LayerLine& layer) {
      return raw_config_.source_of("layers." + layer.name) != Source::override;
    });
    if (!other_model && states_layers && model.layers.empty() && raw_config_.source_of("model.name") == Source::nobody)
      conflicts_.push_back({"model.name", model.name, "custom, with [layers]"});
    for (const Key* key : keys_of(settings_, trained_.settings)) {
      if (binding_of(*key) != Binding::model || !other_model) adopt(*key);
    }
    if (!other_model && !model.layers.empty()) adopt_layers(states_layers);
    if (!conflicts_.empty()) throw refusal();
  }

 private:
  bool applies(Binding binding) const {
    if (binding == Binding::dataset) return reads_as_trained_;
    if (binding == Binding::precision)
      return !settings_.train.precision && !is_narrow(trained_.settings.train.precision.value_or(Precision::fp32));
    if (binding == Binding::split) return scored_ && settings_.data.validation.empty();
    return binding != Binding::none;
  }

  void adopt(const Key& key) {
    const Binding binding = binding_of(key);
    const std::string name = key.full_name();
    const Entry recorded{key.section, key.name, key.print(trained_.settings), trained_.source, "/"};
    const std::string stated = key.print(settings_);
    if (!applies(binding) || stated == recorded.value) return;
    const Source source = raw_config_.source_of(name);
    // `auto` means the weights' value, as the model's options and the classes cannot be inferred again from other data.
    if (source == Source::override && (stated != "auto" || name == "data.conventions")) return;
    if (source == Source::file && stated != "auto") {
      if (binding == Binding::split || binding == Binding::selection) return;
      if (binding != Binding::scores || scored_) conflicts_.push_back({name, recorded.value, stated});
    }
    key.parse(recorded, settings_);
    raw_config_.set(recorded);
  }

  void adopt_layers(bool states_layers) {
    std::vector<LayerLine>& layers = settings_.model.layers;
    std::vector<LayerLine> recorded = trained_.settings.model.layers;
    const auto source_of = [this](const LayerLine& layer) { return raw_config_.source_of("layers." + layer.name); };
    const auto is_overridden = [&](const LayerLine& layer) { return source_of(layer) == Source::override; };
    if (!states_layers) {
      const auto places = places_by_name(recorded);
      for (const LayerLine& change : layers)
        (places.contains(change.name) ? recorded[places.at(change.name)] : recorded.emplace_back()) = change;
      layers = recorded;
      return;
    }
    const auto places = places_by_name(layers);
    for (const LayerLine& layer : recorded) {
      if (source_of(layer) == Source::sweep && places.contains(layer.name)) layers[places.at(layer.name)] = layer;
    }
    std::vector<LayerLine> stated = layers;
    std::erase_if(stated, is_overridden);
    std::erase_if(recorded, is_overridden);
    for (Difference& difference : layer_differences(recorded, stated)) conflicts_.push_back(std::move(difference));
  }

  Error refusal() const {
    std::vector<std::string> texts;
    for (const auto& [name, was, is] : conflicts_)
      texts.push_back(fmt::format("{} was {} in training, but the configuration says {}", name, was, is));
    return {ExitCode::bad_config,
            fmt::format("the model would not be used as it was trained, according to {}: {}", trained_.source,
                        join(texts, "; ")),
            "Take those lines out of the configuration, and the weights' own values apply. To use another value on "
            "purpose, give it with --set."};
  }

  Settings& settings_;
  RawConfig& raw_config_;
  const TrainedSettings& trained_;
  bool scored_;
  bool reads_as_trained_;  ///< whether dataset names that the configuration omits come from the weights
  std::vector<Difference> conflicts_;
};

/// Settings that matter only in training are dropped, so that they cannot contradict those taken from the weights.
void drop_training_settings(Settings& settings, bool scored) {
  settings.data.patch.foreground = 0;
  settings.model.init_skip.clear();
  settings.model.freeze.clear();
  settings.train.patience.reset();
  settings.train.best_metric = settings.search.metric = "loss";
  settings.model.no_decay.clear();
  settings.data.augment = {};
  settings.data.distortions = {};
  if (scored) return;
  settings.train.loss.class_weights.clear();
  settings.train.loss.pos_weight.clear();
  settings.data.weight.reset();
  settings.data.forecast.rollout = 1;
}

}  // namespace

std::string describe_training(const Settings& settings) {
  return to_ini(settings, [](const Key& key) { return binding_of(key) != Binding::none; });
}

InferenceConfig::InferenceConfig(const std::filesystem::path& file, const std::vector<std::string>& overrides)
    : raw_config_(std::make_unique<RawConfig>(read_raw_config(file, overrides))),
      written_(raw_config_->swept().empty() ? Configuration{raw_config_->settings()} : expand_sweep(*raw_config_)) {}

InferenceConfig::~InferenceConfig() = default;

Settings InferenceConfig::settle(Settings settings, const std::optional<TrainedSettings>& trained, bool scored) {
  if (trained) Adoption(settings, *raw_config_, *trained, scored).run();
  // A dataset that --set names is the one to read, though the file has another for validation.
  const auto is_set = [this](const char* name) { return raw_config_->source_of(name) == Source::override; };
  if (is_set("data.input") && !is_set("data.validation_input")) settings.data.validation_input.reset();
  if (is_set("data.target") && !is_set("data.validation_target")) settings.data.validation_target.reset();
  if (!trained && settings.data.normalize == Normalize::channels && is_neutral(settings.data.transform.std, 1)) {
    raw_config_->entry("data.normalize")
        .refuse("needs what training measured, which these weights do not record",
                "Give data.mean, data.std, data.target_mean and data.target_std instead.");
  }
  drop_training_settings(settings, scored);
  check_consistency(settings, *raw_config_);
  return settings;
}

}  // namespace hpctrain::config
