#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/shape.hpp"
#include "io/config/settings.hpp"
#include "io/files/safetensors.hpp"
#include "io/output/metrics_log.hpp"

namespace hpctrain::checkpoint {

/// What a file of weights says about its own training. It holds no paths, and nothing that a resume may change.
struct TrainingRecord {
  config::Settings settings;  ///< only those of `describe_training` are kept
  config::DataAxes axes;
  std::optional<Shape> input;
  std::optional<output::StepNumbers> saved_after;
  std::string train_fingerprint;  ///< without the order; empty if it is not known
  int64_t trained_samples = 0;
  int64_t held_out_samples = 0;  ///< by validation_fraction
  std::string source;            ///< the file that says all this, for messages
};

files::Metadata to_metadata(const TrainingRecord& record);
/// Nothing if the metadata has no record. Throws ExitCode::bad_data if that is damaged, or of a later version.
std::optional<TrainingRecord> record_in(const files::Metadata& metadata, const std::string& source);

/// The settings in a folder's config.resolved.ini, if it has one. Throws ExitCode::bad_config if that is damaged.
std::optional<config::Settings> settings_of_run(const std::filesystem::path& folder);
/// For weights that have no record, as those of version 0.1.0: what their run's folder tells, if they are in one.
/// A file under another name counts as that run's only if the run trained `model`.
std::optional<TrainingRecord> record_beside(const std::filesystem::path& weights, const config::ModelSettings& model);

}  // namespace hpctrain::checkpoint
