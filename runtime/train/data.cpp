#include "runtime/train/data.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/log.hpp"
#include "io/data/loader.hpp"

namespace hpctrain {

Data::Data(const Settings& settings, RankGroup& ranks)
    : train(settings.data, Split::train, settings.train.loss.target_kind(), ranks) {
  log::info("training data: " + train.describe());
  if (settings.train.drop_last && train.size() < settings.train.batch) {
    throw Error(ExitCode::bad_config,
                fmt::format("train.drop_last leaves nothing of {} samples in batches of {}", train.size(),
                            settings.train.batch),
                "Lower train.batch, or set train.drop_last = false.");
  }
  if (settings.data.validation.empty()) return;
  validation.emplace(settings.data, Split::validation, settings.train.loss.target_kind(), ranks);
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

size_t Data::largest_batch_bytes(int64_t count) const {
  return std::max(batch_bytes(train, count), validation ? batch_bytes(*validation, count) : 0);
}

}  // namespace hpctrain
