#include "runtime/train/data.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/log.hpp"
#include "io/data/loader.hpp"
#include "io/data/reading_plan.hpp"

namespace hpctrain {
namespace {

ReadingOptions reading_options(const Settings& settings, const char* split) {
  constexpr int64_t most_threads = 16;
  // Placement has bound the rank to its share of the CPUs.
  cpu_set_t cpus;
  const int64_t share = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : most_threads;
  return {settings.train.batch, static_cast<int>(std::min(settings.runtime.threads.value_or(share), most_threads)),
          settings.output.dir / fmt::format(".{}-index", split)};
}

}  // namespace

Data::Data(const Settings& settings, RankGroup& ranks)
    : train(settings.data, Split::train, settings.train.loss.target_kind(), ranks, reading_options(settings, "train")) {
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
    validation.emplace(settings.data, Split::validation, settings.train.loss.target_kind(), ranks,
                       reading_options(settings, "validation"));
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

int64_t Data::infer_outputs(RankGroup& ranks) const {
  const int64_t outputs = train.infer_outputs(ranks);
  return validation ? std::max(outputs, validation->infer_outputs(ranks)) : outputs;
}

void Data::match_targets(const Shape& output, RankGroup& ranks) {
  train.match_targets(output, ranks);
  if (validation) validation->match_targets(output, ranks);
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
