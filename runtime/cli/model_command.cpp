#include "runtime/cli/model_command.hpp"

#include "core/single_rank.hpp"
#include "io/config/config.hpp"
#include "models/graph/listing.hpp"
#include "runtime/startup/data.hpp"
#include "runtime/startup/task_builder.hpp"

namespace hpctrain::cli {
namespace {

// It reads the targets only if a built-in model's outputs depend on them, and then sets those.
Shape survey_data(config::Settings& settings, RankGroup& ranks) {
  config::ModelSettings& model = settings.model;
  const bool needs_outputs = model.layers.empty() && !model.outputs;
  const auto open = [&](data::Split split) {
    const data::TargetRules rules = needs_outputs ? data::TargetRules(settings.train.loss) : TargetKind::none;
    return data::Dataset(settings.data, split, rules, ranks, {.batch = settings.train.batch, .may_map = false});
  };
  data::Dataset train = open(data::Split::train);
  if (needs_outputs) {
    std::optional<data::Dataset> validation;
    startup::read_like(train, settings.data);
    if (!settings.data.validation.empty()) validation.emplace(open(data::Split::validation));
    startup::resolve_classes(settings, train, validation ? &*validation : nullptr, ranks);
    model.outputs = startup::infer_outputs(model, train, validation, ranks);
  }
  return train.input_format().shape;
}

}  // namespace

std::string describe_model(const ModelOptions& options) {
  config::Settings settings = config::read_settings(options.config.file, options.config.overrides);
  SingleRank ranks;
  const Shape input = survey_data(settings, ranks);
  config::ModelSettings& model = settings.model;
  const checkpoint::Weights init =
      model.layers.empty() ? checkpoint::read_starting_weights(model, ranks) : checkpoint::Weights{};
  return models::list_layers(startup::build_model(model, input, init));
}

}  // namespace hpctrain::cli
