#include "runtime/train/data.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/log.hpp"
#include "io/data/loader.hpp"
#include "io/data/reading_plan.hpp"
#include "io/output/output_folder.hpp"
#include "runtime/train/hardware.hpp"

namespace hpctrain {
namespace {

Dataset open_split(const Settings& settings, Split split, const Hardware& hardware, RankGroup& ranks) {
  ReadingOptions options = reading_options(settings, hardware, ranks);
  const OutputFolder shared(hardware.index_dir);
  options.index_file = split == Split::train ? shared.train_index() : shared.validation_index();
  return {settings.data, split, TargetRules(settings.train.loss), ranks, options};
}

}  // namespace

ReadingOptions reading_options(const Settings& settings, const Hardware& hardware, const RankGroup& ranks) {
  constexpr int64_t most_threads = 16;
  const int64_t threads = settings.runtime.threads.value_or(hardware.seats[ranks.rank()].threads);
  return {.batch = settings.train.batch,
          .threads = static_cast<int>(std::min(threads, most_threads)),
          .found = &hardware.files};
}

int64_t infer_outputs(const ModelSettings& model, const Dataset& train, const std::optional<Dataset>& validation,
                      RankGroup& ranks) {
  const bool per_position = model.is_per_position();
  const int64_t outputs = train.infer_outputs(ranks, per_position);
  return validation ? std::max(outputs, validation->infer_outputs(ranks, per_position)) : outputs;
}

Data::Data(const Settings& settings, const Hardware& hardware, RankGroup& ranks)
    : train(open_split(settings, Split::train, hardware, ranks)),
      key_for_iou_(settings.train.best_metric == "iou" ? "train.best_metric"
                   : settings.search.metric == "iou"   ? "sweep.metric"
                                                       : "") {
  log::info("training data: " + train.describe());
  if (settings.train.drop_last && train.size() < settings.train.batch) {
    throw Error(ExitCode::bad_config,
                fmt::format("train.drop_last leaves nothing of {} samples in batches of {}", train.size(),
                            settings.train.batch),
                "Lower train.batch, or set train.drop_last = false.");
  }
  train.hold_if_small(ranks);
  log_reading_plan(train.plan(), train.is_held(), ranks.size());
  if (!settings.data.has_validation()) return;
  if (settings.data.validation_fraction) {
    validation.emplace(train.held_out());
  } else {
    validation.emplace(open_split(settings, Split::validation, hardware, ranks));
    validation->hold_if_small(ranks);
  }
  log::info("validation data: " + validation->describe());
  const Shape& trained_on = train.input_format().shape;
  const Shape& validated_on = validation->input_format().shape;
  if (trained_on == validated_on) return;
  throw Error(ExitCode::bad_data,
              fmt::format("the samples of data.train are {}, but those of data.validation are {}",
                          to_string(trained_on), to_string(validated_on)),
              "Both must have the same shape.");
}

void Data::match_targets(const Shape& output, RankGroup& ranks) {
  train.match_targets(output, ranks);
  if (validation) validation->match_targets(output, ranks);
  if (key_for_iou_.empty() || output.positions() > 1) return;
  throw Error(ExitCode::bad_config,
              fmt::format("{} = iou needs a class for each position, but the model's output is {}", key_for_iou_,
                          to_string(output)),
              "Write loss or accuracy.");
}

void Data::prepare_for_run(const DataSettings& settings, RankGroup& ranks) {
  const auto prepare = [&](Dataset& dataset) {
    if (ranks.rank() == 0) dataset.save_index();
    if (settings.stage_dir) dataset.stage(*settings.stage_dir, ranks);
  };
  prepare(train);
  if (!settings.validation.empty() && validation) prepare(*validation);
}

size_t Data::largest_batch_bytes(int64_t count) const {
  return std::max(batch_bytes(train, count), validation ? batch_bytes(*validation, count) : 0);
}

}  // namespace hpctrain
