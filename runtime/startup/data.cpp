#include "runtime/startup/data.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "io/data/integrity/repeated_samples.hpp"
#include "io/data/integrity/whole_read.hpp"
#include "io/data/sampling/patch_sampler.hpp"
#include "io/data/sampling/reading_plan.hpp"
#include "io/data/selections/selected_data.hpp"
#include "io/output/output_folder.hpp"
#include "runtime/startup/hardware.hpp"

namespace hpctrain::startup {
namespace {

data::Dataset open_split(const config::Settings& settings, data::Split split, const Hardware& hardware,
                         RankGroup& ranks) {
  data::ReadingOptions options = reading_options(settings, hardware, ranks);
  const output::OutputFolder shared(hardware.index_dir);
  options.index_file = split == data::Split::train ? shared.train_index() : shared.validation_index();
  options.foreground_file = shared.foreground_index();
  return {settings.data, split, data::TargetRules(settings.train.loss), ranks, options};
}

data::LabelSurvey survey_counted_labels(const data::Dataset& dataset, RankGroup& ranks) {
  const data::LabelSurvey seen = dataset.survey_labels(ranks);
  if (!seen.is_empty()) return seen;
  throw Error(ExitCode::bad_data,
              "every label of " + dataset.target_shards().front().array.file + " and the files with it is ignored",
              "Check train.ignore_index and the targets.");
}

/// The model takes both splits in one form.
void check_fields_agree(const data::Dataset& train, const data::Dataset& validation) {
  for (const ExtraField& field : train.extra_fields()) {
    const ExtraField* other = find_field(validation.extra_fields(), field.role, field.section, field.step);
    if (other && other->shape == field.shape && other->step == field.step) continue;
    throw Error(ExitCode::bad_data,
                fmt::format("the {} is {} in data.train, but {} in data.validation", field.name(),
                            to_string(field.shape), other ? to_string(other->shape) : "absent"),
                "Both must have the same variables, axes and sizes.");
  }
  if (train.axes().continued == validation.axes().continued) return;
  throw Error(ExitCode::bad_config, "the targets of data.validation continue other inputs than those of data.train do",
              "Name the same variables in data.validation_input and data.validation_target.");
}

void log_missing_share(const data::Dataset& dataset, const char* split, RankGroup& ranks) {
  if (const double share = dataset.missing_share(ranks); share > 0)
    log::info(fmt::format("{:.3g}% of the {} targets are missing, and count in no loss or metric", 100 * share, split));
}

}  // namespace

data::ReadingOptions reading_options(const config::Settings& settings, const Hardware& hardware,
                                     const RankGroup& ranks) {
  constexpr int64_t most_threads = 16;
  const int64_t threads = settings.runtime.threads.value_or(hardware.rank_placements[ranks.rank()].threads);
  return {.batch = settings.train.batch,
          .threads = static_cast<int>(std::min(threads, most_threads)),
          .found = &hardware.files};
}

void read_like(const data::Dataset& train, config::DataSettings& settings) {
  if (settings.conventions == config::Conventions::all || train.sources()) settings.trained_axes = train.axes();
}

std::optional<data::LabelSurvey> resolve_classes(config::Settings& settings, data::Dataset& dataset,
                                                 data::Dataset* other, RankGroup& ranks) {
  const LossOptions& loss = settings.train.loss;
  std::optional<std::vector<int64_t>>& classes = settings.data.classes;
  if (classes || !loss.takes_logits()) return std::nullopt;
  const data::LabelSurvey own = survey_counted_labels(dataset, ranks);
  data::LabelSurvey all = own;
  if (other) {
    const data::LabelSurvey others = survey_counted_labels(*other, ranks);
    all.add(others);
    if (!all.only_0_and_255 && (own.is_0_and_255() || others.is_0_and_255())) {
      throw Error(
          ExitCode::bad_data,
          fmt::format("the masks of {} hold only 0 and 255, but those of {} hold other labels",
                      own.is_0_and_255() ? "data.train" : "data.validation",
                      own.is_0_and_255() ? "data.validation" : "data.train"),
          "Store both with the same labels. If 255 means that there is no label, set train.ignore_index = 255.");
    }
  }
  classes.emplace();
  if (!all.is_0_and_255() || loss.ignore_index == 0) return own;
  log::info("the masks hold only 0 and 255, which are taken as two classes");
  *classes = {0, 255};
  dataset.set_classes(*classes);
  if (other) other->set_classes(*classes);
  return own;
}

bool head_follows_targets(const config::ModelSettings& model) {
  return model.is_built_in() && (!model.outputs || (model.name == "vit" && !model.options.per_position));
}

void fit_head_to_targets(config::ModelSettings& model, const data::Dataset& train,
                         const std::optional<data::Dataset>& validation, RankGroup& ranks) {
  if (!head_follows_targets(model)) return;
  if (model.name == "vit" && !model.options.per_position)
    model.options.per_position = train.has_target_for_each_position();
  if (model.outputs) return;
  const bool per_position = model.is_per_position();
  const int64_t outputs = train.infer_outputs(ranks, per_position);
  model.outputs = validation ? std::max(outputs, validation->infer_outputs(ranks, per_position)) : outputs;
}

Data::Data(config::Settings& settings, const Hardware& hardware, RankGroup& ranks)
    : train(open_split(settings, data::Split::train, hardware, ranks)),
      ranking_metrics_{{"train.best_metric", settings.train.best_metric}, {"sweep.metric", settings.search.metric}},
      has_classes_(settings.train.loss.has_classes()) {
  log::info("training data: " + train.describe());
  if (settings.train.drop_last && train.epoch_size() < settings.train.batch) {
    throw Error(ExitCode::bad_config,
                fmt::format("train.drop_last leaves nothing of {} samples in batches of {}", train.epoch_size(),
                            settings.train.batch),
                "Lower train.batch, or set train.drop_last = false.");
  }
  train.cache_if_small(ranks);
  if (train.patches()) {
    log::info(fmt::format("an epoch takes {} patch{} of {}{}", train.epoch_size(), train.epoch_size() == 1 ? "" : "es",
                          size_text(settings.data.patch.sizes),
                          train.is_cached() ? "; the samples are decoded once, and held in each node's memory" : ""));
  } else {
    data::log_reading_plan(train.plan(), train.is_cached(), ranks.size());
  }
  train.measure_inputs(settings.data, ranks);
  if (settings.data.has_validation()) open_validation(settings, hardware, ranks);
  const auto labels = resolve_classes(settings, train,
                                      validation && !settings.data.validation_fraction ? &*validation : nullptr, ranks);
  if (labels && labels->greatest == 0 && train.patches() && train.patches()->needs_foreground())
    throw data::no_foreground();
  // Such a model always gives that class, and validation would call it perfect.
  if (labels && labels->is_constant() && (validation || (settings.model.is_built_in() && !settings.model.outputs))) {
    throw Error(ExitCode::bad_config,
                fmt::format("every label of data.train{} is {:g}, and nothing can be learnt from one class",
                            settings.train.loss.ignore_index ? " that is not ignored" : "", labels->least),
                settings.train.loss.ignore_index
                    ? "If the label that train.ignore_index names is a class, take that key out."
                    : "Check data.target, and that data.train names the files of all classes.");
  }
}

void Data::open_validation(config::Settings& settings, const Hardware& hardware, RankGroup& ranks) {
  if (settings.data.validation_fraction) {
    train.sources() ? data::refuse_repeated_samples(*train.sources(), ranks)
                    : data::refuse_repeated_samples(train.input_shards(), ranks);
    settings.data.validation_split = train.selection().split();
    validation.emplace(train.held_out());
  } else {
    read_like(train, settings.data);
    validation.emplace(open_split(settings, data::Split::validation, hardware, ranks));
    if (train.sources() && validation->sources()) {
      data::refuse_samples_in_both(*train.sources(), *validation->sources(), ranks);
    } else {
      data::refuse_samples_in_both(train.input_shards(), validation->input_shards(), ranks);
    }
    validation->cache_if_small(ranks);
  }
  log::info("validation data: " + validation->describe());
  const Shape& trained_on = train.item_format().shape;
  const Shape& validated_on = validation->item_format().shape;
  if (trained_on == validated_on) return check_fields_agree(train, *validation);
  throw Error(ExitCode::bad_data,
              fmt::format("the samples of data.train are {}, but those of data.validation are {}",
                          to_string(trained_on), to_string(validated_on)),
              "Both must have the same shape, or with data.patch the same channels.");
}

void Data::match_targets(const Shape& output, const std::map<std::string, Shape>& heads, config::DataSettings& settings,
                         RankGroup& ranks) {
  train.match_targets(output, ranks, heads);
  train.measure_targets(settings, ranks);
  log_missing_share(train, "training", ranks);
  if (validation) {
    validation->match_targets(output, ranks, heads);
    validation->scale_as(settings);
    log_missing_share(*validation, "validation", ranks);
  }
  const auto is_alike = [&](const std::string& name) {
    return train.has_soft_labels(name) == validation->has_soft_labels(name);
  };
  if (validation &&
      (!is_alike("") || !std::ranges::all_of(heads, [&](const auto& head) { return is_alike(head.first); }))) {
    throw Error(ExitCode::bad_data,
                "one of data.train and data.validation has labels where the other has probabilities",
                "Store the targets of both alike.");
  }
  for (const auto& [key, metric] : ranking_metrics_) {
    const bool lacks_positions = config::is_overlap_metric(metric) && output.positions() == 1;
    if (!lacks_positions && !(metric.starts_with("au") && has_classes_ && output.channels != 2)) continue;
    throw Error(ExitCode::bad_config,
                fmt::format("{} = {} needs {}, but the model's output is {}", key, metric,
                            lacks_positions ? "a class for each position" : "two classes", to_string(output)),
                "Write loss or accuracy.");
  }
}

void Data::check_samples(RankGroup& ranks) const {
  const auto check = [&](const data::Dataset& dataset, const char* name) {
    const int64_t read = hpctrain::data::check_samples(dataset, ranks);
    log::info(read == dataset.size() ? fmt::format("read all of the {} data", name)
                                     : fmt::format("read {} of the {}, and left the rest out for its size", read,
                                                   counted(dataset.size(), std::string(name) + " sample")));
  };
  check(train, "training");
  if (validation) check(*validation, "validation");
}

void Data::prepare_for_run(const config::DataSettings& settings, RankGroup& ranks) {
  const auto prepare = [&](data::Dataset& dataset) {
    if (ranks.rank() == 0) dataset.save_index();
    if (settings.stage_dir) dataset.stage(*settings.stage_dir, ranks);
  };
  prepare(train);
  if (!settings.validation.empty() && validation) prepare(*validation);
}

}  // namespace hpctrain::startup
