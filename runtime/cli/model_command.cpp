#include "runtime/cli/model_command.hpp"

#include "core/single_rank.hpp"
#include "io/config/config.hpp"
#include "models/graph/listing.hpp"
#include "runtime/startup/data.hpp"
#include "runtime/startup/task_builder.hpp"

namespace hpctrain {
namespace {

// It reads the targets only if a built-in model's outputs depend on them, and then sets those.
Shape survey_data(Settings& settings, RankGroup& ranks) {
  ModelSettings& model = settings.model;
  const bool needs_outputs = model.layers.empty() && !model.outputs;
  const auto open = [&](Split split) {
    const TargetRules rules = needs_outputs ? TargetRules(settings.train.loss) : TargetKind::none;
    return Dataset(settings.data, split, rules, ranks, {.batch = settings.train.batch, .may_map = false});
  };
  Dataset train = open(Split::train);
  if (needs_outputs) {
    std::optional<Dataset> validation;
    read_like(train, settings.data);
    if (!settings.data.validation.empty()) validation.emplace(open(Split::validation));
    resolve_classes(settings, train, validation ? &*validation : nullptr, ranks);
    model.outputs = infer_outputs(model, train, validation, ranks);
  }
  return train.input_format().shape;
}

}  // namespace

std::string describe_model(const ModelOptions& options) {
  Settings settings = read_settings(options.config.file, options.config.overrides);
  SingleRank ranks;
  const Shape input = survey_data(settings, ranks);
  ModelSettings& model = settings.model;
  const Weights init = model.layers.empty() ? read_starting_weights(model, ranks) : Weights{};
  return list_layers(build_model(model, input, init));
}

}  // namespace hpctrain
